set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers)
add_library(runtime_native SHARED native.cpp)
target_link_libraries(runtime_native PRIVATE gpuvm_support)
set_target_properties(runtime_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
foreach(program IN ITEMS Collector.cs NullPointers.java)
  configure_file(${program} ${folder}/${program} COPYONLY)
endforeach()

gpuvm_add_suite(runtimes FULL_ONLY SOURCES runtimes.cpp DEPENDS runtime_native gpuvm TIMEOUT 330)

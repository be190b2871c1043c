# Plain OpenCL and process helpers, shared by the tests and the benchmarks. They link nothing of gpuvm.
find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpuvm_support STATIC ${sources})
set_source_files_properties(words.cpp PROPERTIES COMPILE_OPTIONS -O3)  # its loops run over every array
set_target_properties(gpuvm_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(gpuvm_support PUBLIC ..)
target_link_libraries(gpuvm_support PUBLIC OpenCL::OpenCL Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=(address|thread)")
  target_sources(gpuvm_support INTERFACE sanitized/children.cpp sanitized/operator_new.cpp)
endif()

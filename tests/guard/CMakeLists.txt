# The cases call deprecated functions on purpose.
add_compile_options(-Wno-deprecated-declarations)

add_library(guard_plugin MODULE helpers/plugin.cpp)
add_library(guard_forwarder MODULE helpers/forwarder.cpp)
add_library(guard_counting_malloc MODULE helpers/counting_malloc.cpp)
add_library(guard_locking_malloc MODULE helpers/locking_malloc.cpp)
add_library(guard_own_names MODULE helpers/own_names.cpp)
add_library(guard_finder SHARED helpers/finder.cpp)
set_target_properties(guard_finder PROPERTIES BUILD_RPATH "$ORIGIN/sought")
add_library(guard_waiting_plugin MODULE helpers/waiting_plugin.cpp)
target_link_libraries(guard_waiting_plugin PRIVATE guard_finder)
set_target_properties(guard_waiting_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sought)
add_library(guard_unversioned MODULE helpers/unversioned.cpp)
target_link_options(guard_unversioned PRIVATE -nostdlib LINKER:-z,relro,--hash-style=sysv)

add_library(guard_self_reliant MODULE helpers/self_reliant.cpp)
add_library(guard_raw_writer MODULE helpers/raw_writer.cpp)
add_executable(guard_without_dispatch helpers/without_dispatch.cpp)
target_link_libraries(guard_without_dispatch PRIVATE gpuvm_case)

find_library(GPUVM_JEMALLOC jemalloc REQUIRED)
find_library(GPUVM_JEMALLOC_STATIC libjemalloc_pic.a REQUIRED)
find_library(GPUVM_TBB_PROXY tbbmalloc_proxy REQUIRED)
set(helpers guard_plugin guard_forwarder guard_counting_malloc guard_locking_malloc guard_own_names
            guard_waiting_plugin guard_unversioned guard_self_reliant guard_raw_writer guard_without_dispatch)
foreach(allocator JEMALLOC JEMALLOC_STATIC TBB_PROXY)
  string(TOLOWER guard_with_${allocator} program)
  add_executable(${program} helpers/with_allocator.cpp)
  target_link_libraries(${program} PRIVATE -Wl,--no-as-needed ${GPUVM_${allocator}} gpuvm_support)
  list(APPEND helpers ${program})
endforeach()

find_library(GPUVM_URING_STATIC liburing.a REQUIRED)
gpuvm_add_suite(guard LIBRARIES ${GPUVM_URING_STATIC} DEPENDS gpuvm ${helpers})
gpuvm_precompile(guard_test string thread vector)

find_file(GPUVM_SYSTEM_CALL_HEADER asm/unistd_64.h REQUIRED)
file(STRINGS ${GPUVM_SYSTEM_CALL_HEADER} system_calls REGEX "^#define __NR_")
list(TRANSFORM system_calls REPLACE "^#define __NR_([a-z0-9_]+).*" "\\1")
list(JOIN system_calls " " system_calls)
set_source_files_properties(symbols.cpp PROPERTIES COMPILE_DEFINITIONS "GPUVM_SYSTEM_CALLS=\"${system_calls}\"")

gpuvm_add_suite(guard_linked SOURCES linked/guards.cpp LIBRARIES gpuvm)

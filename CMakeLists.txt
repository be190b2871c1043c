cmake_minimum_required(VERSION 3.22)
project(gpuvm VERSION 0.1.0 DESCRIPTION "Shared-memory runtime for GPUs" LANGUAGES C CXX ASM)

option(GPUVM_WERROR "Treat compiler warnings as errors" OFF)
option(GPUVM_BUILD_TOOL "Build the gpuvm command and the samples" ${PROJECT_IS_TOP_LEVEL})
option(GPUVM_BUILD_TESTS "Build the tests and the benchmarks" OFF)
option(GPUVM_CHECKS "Check lock ranks and invariants at run time" OFF)
option(GPUVM_UNITY_BUILD "Compile the tool, and some tests, as one file each" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${GPUVM_WERROR}>:-Werror>)

include(GNUInstallDirs)
include(cmake/precompile.cmake)
include(cmake/runtime.cmake)

if(GPUVM_BUILD_TOOL OR GPUVM_BUILD_TESTS)
  add_subdirectory(src/cli)
  # The tool spends its time waiting for the program, and its templates compile twice as fast like this.
  target_compile_options(gpuvm_tool PRIVATE "$<$<CONFIG:RelWithDebInfo>:-O1;-g1>")
  gpuvm_unity(gpuvm_tool)
  add_subdirectory(samples)
endif()

include(cmake/install.cmake)

if(GPUVM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

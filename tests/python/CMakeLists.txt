# Beside bin/gpuvm, the package finds the tool as it does once installed.
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/gpuvm/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  configure_file(${module} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/gpuvm/${name} COPYONLY)
endforeach()
add_library(call_on_thread MODULE call_on_thread.c)
target_compile_options(call_on_thread PRIVATE -g0)
add_dependencies(gpuvm_quick_tests gpuvm_cli gpuvm_mock_cuda call_on_thread)

# The distribution's interpreter is the one that sees its NumPy.
function(gpuvm_add_python_test name)
  add_test(NAME python.${name} COMMAND /usr/bin/python3 ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set(environment PYTHONPATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python PYTHONDONTWRITEBYTECODE=1
                  POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl-cache GPUVM_IDLE_MS=100000000
                  GPUVM_TEST_BUILD=${PROJECT_BINARY_DIR})
  set_tests_properties(python.${name} PROPERTIES TIMEOUT 120 ENVIRONMENT "${environment}")
endfunction()

gpuvm_add_python_test(outside)
gpuvm_add_python_test(inside -m gpuvm --policy lazy --record)
gpuvm_add_python_test(command)
gpuvm_add_python_test(sites)
gpuvm_add_python_test(dependencies)

# check-installs and `make wheel` compile these. This gives clang-tidy their commands.
add_library(gpuvm_wheel_sources OBJECT EXCLUDE_FROM_ALL round_trips.c ${PROJECT_SOURCE_DIR}/cmake/wheel/old_glibc.c)

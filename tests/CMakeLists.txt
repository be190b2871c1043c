find_package(GTest REQUIRED)
include(GoogleTest)

# The programs must also run from a copy of bin/ and lib/ at another path.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Most cases are short, and take longer to optimise than to run. A folder whose loops matter asks for more.
add_compile_options(-Og -g1)

# What a case's own process needs, and the main function that starts such processes.
add_library(gpuvm_case STATIC support/harness/case.cpp support/harness/scene.cpp)
set_target_properties(gpuvm_case PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(gpuvm_case PUBLIC gpuvm_support)
add_library(gpuvm_harness STATIC support/harness/main.cpp)
target_link_libraries(gpuvm_harness PUBLIC gpuvm_case GTest::gtest)
configure_file(support/run-tests ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/run-tests COPYONLY)

# What `make test` builds.
add_custom_target(gpuvm_quick_tests)

# gpuvm_add_suite(NAME [FULL_ONLY] [SOURCES files...] [LIBRARIES libraries...] [DEPENDS targets...]
#                 [TIMEOUT seconds])
#
# Builds bin/NAME_test from SOURCES (default: the .cpp files of the calling folder), which may hold both
# GoogleTest's TESTs and the CASEs of support/harness/case.h. CTest runs each in its own process, as NAME.*.
# `make test` does not build a FULL_ONLY suite, so variants/full-only must name it.
function(gpuvm_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 suite FULL_ONLY TIMEOUT "SOURCES;LIBRARIES;DEPENDS")
  if(NOT suite_SOURCES)
    file(GLOB suite_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  if(NOT suite_TIMEOUT)
    set(suite_TIMEOUT 90)
  endif()
  add_executable(${name}_test ${suite_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${suite_LIBRARIES} gpuvm_harness)
  add_dependencies(${name}_test gpuvm_preload mock_gpu ${suite_DEPENDS})
  if(NOT suite_FULL_ONLY)
    add_dependencies(gpuvm_quick_tests ${name}_test)
  endif()
  # By COST the slow suites start first, so that no core is left idle at the end.
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 30
                       PROPERTIES TIMEOUT ${suite_TIMEOUT} COST ${suite_TIMEOUT})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS suites)
  add_subdirectory(${folder})
endforeach()

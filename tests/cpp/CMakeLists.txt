gpuvm_add_suite(cpp LIBRARIES gpuvm_rig_scene DEPENDS kernel-chain linked-list)
gpuvm_unity(cpp_test)
if(TARGET cuda-add-arrays)
  add_dependencies(cpp_test cuda-add-arrays cuda-solver gpuvm_cli)
endif()

find_package(OpenCL REQUIRED)
foreach(standard 17 20)
  add_executable(bindings-cpp${standard} programs/bindings.cpp)
  set_target_properties(bindings-cpp${standard} PROPERTIES CXX_STANDARD ${standard} CXX_EXTENSIONS OFF)
  target_compile_options(bindings-cpp${standard} PRIVATE -Wpedantic)
  target_link_libraries(bindings-cpp${standard} PRIVATE gpuvm::gpuvm OpenCL::OpenCL)
  add_dependencies(cpp_test bindings-cpp${standard})
endforeach()

# tests/package/check compiles this. This gives clang-tidy its command.
add_library(cpp_consumer OBJECT EXCLUDE_FROM_ALL ../package/consumer/consumer.cpp)
target_link_libraries(cpp_consumer PRIVATE gpuvm::gpuvm OpenCL::OpenCL)

# expect_error(NAME MESSAGE ARGUMENTS...): the compiler gives that error, and no other.
function(expect_error name message)
  add_test(NAME cpp.refuses.${name}
           COMMAND ${CMAKE_CXX_COMPILER} -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                   -idirafter ${OpenCL_INCLUDE_DIR} ${ARGN})
  set_tests_properties(cpp.refuses.${name} PROPERTIES TIMEOUT 90 ENVIRONMENT LC_ALL=C
                       PASS_REGULAR_EXPRESSION "error: [^\n]*${message}" FAIL_REGULAR_EXPRESSION "error: .*error: ")
endfunction()

set(misuse -std=c++17 ${CMAKE_CURRENT_SOURCE_DIR}/programs/misuse.cpp)
expect_error(an_old_standard "needs C..17" -std=c++14 -include gpuvm.hpp -xc++ /dev/null)
expect_error(a_bare_pair "for two dimensions" ${misuse} "-DMISUSE=launch(queue, kernel, {64, 32}, read(array))")
expect_error(four_dimensions "at most three" ${misuse} "-DMISUSE=launch(queue, kernel, {2, 2, 2, 2}, read(array))")
expect_error(a_group_among_the_arguments "with the global size" ${misuse}
             "-DMISUSE=launch(queue, kernel, cl::NDRange(64), cl::NDRange(8), read(array))")

# cli_program(NAME SOURCE [FLAGS...]) builds bin/cli_NAME, for the tests to run under the tool.
function(cli_program name source)
  add_executable(cli_${name} programs/${source})
  target_compile_options(cli_${name} PRIVATE -fno-sanitize=all ${ARGN})
  target_link_options(cli_${name} PRIVATE -fno-sanitize=all ${ARGN})
  set(programs ${programs} cli_${name} PARENT_SCOPE)
endfunction()

cli_program(signal_log signal_log.cpp)
cli_program(steps_down steps_down.c)
cli_program(static hello.c -static)
cli_program(asan hello.c -fsanitize=address)
cli_program(own_asan_options own_asan_options.c -fsanitize=address)
cli_program(lsan hello.c -fsanitize=leak)
cli_program(tsan hello.c -fsanitize=thread)

add_library(cli_logger SHARED programs/logger.c)
target_compile_options(cli_logger PRIVATE -fno-sanitize=all)
target_link_options(cli_logger PRIVATE -fno-sanitize=all)

add_executable(cli_workloads programs/workloads.cpp)
target_compile_options(cli_workloads PRIVATE -O2 -g2)
target_link_libraries(cli_workloads PRIVATE gpuvm_support)

add_executable(cli_habits programs/habits.cpp)
target_compile_options(cli_habits PRIVATE -O2 -g2 -fno-optimize-sibling-calls)
target_link_libraries(cli_habits PRIVATE gpuvm_support)
list(APPEND programs cli_habits)

# cli_cuda_static holds the runtime, as nvcc's programs do, and cli_cuda_shared loads it.
foreach(kind IN ITEMS STATIC SHARED)
  string(TOLOWER ${kind} name)
  add_library(cli_cudart_${name} ${kind} programs/fake_cudart.cpp)
  target_compile_options(cli_cudart_${name} PRIVATE -O0 -g0)
  target_link_libraries(cli_cudart_${name} PUBLIC gpuvm_support)
  add_executable(cli_cuda_${name} programs/cuda_trips.cpp)
  target_compile_options(cli_cuda_${name} PRIVATE -g2)
  target_link_libraries(cli_cuda_${name} PRIVATE cli_cudart_${name})
  list(APPEND programs cli_cuda_${name})
endforeach()
set_target_properties(cli_cudart_shared PROPERTIES OUTPUT_NAME cudart-fake)
if(TARGET cuda-solver)
  list(APPEND programs cuda-solver)
endif()

add_executable(cli_linked ../package/consumer/consumer.c)
target_compile_options(cli_linked PRIVATE -O2 -g2)
target_link_libraries(cli_linked PRIVATE gpuvm::gpuvm gpuvm_support)

add_library(cli_runner STATIC tool.cpp)
target_link_libraries(cli_runner PUBLIC gpuvm_tool gpuvm_support GTest::gmock)

# A suite of its own, since only these run the tool's code in their process, where a sanitizer sees it.
gpuvm_add_suite(recording SOURCES recording.cpp LIBRARIES cli_runner DEPENDS cli_workloads)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(recording|tool)\\.cpp$")
gpuvm_add_suite(cli SOURCES ${sources} LIBRARIES cli_runner
                DEPENDS gpuvm_cli cli_workloads cli_linked cli_logger mock_gpu gpuvm_mock_cuda solver kernel-chain guard_test
                        ${programs})
gpuvm_unity(cli_test)
configure_file(${PROJECT_SOURCE_DIR}/docs/gpuvm.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers/gpuvm.1 COPYONLY)

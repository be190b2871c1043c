find_package(CLI11 REQUIRED)

set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-g1)
include_directories(${PROJECT_SOURCE_DIR})

# The host's loops are part of what is measured, so they are built as a careful author would build them.
add_executable(gpuvm_bench main.cpp comparison.cpp workloads.cpp finished.cpp footprint.cpp plot.cpp report.cpp
                           small_mallocs.cpp turns.cpp workspace.cpp cuda_habits.cpp cuda_workspace.cpp)
set_source_files_properties(workloads.cpp finished.cpp workspace.cpp cuda_habits.cpp linked.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(gpuvm_bench PROPERTIES OUTPUT_NAME gpuvm-bench)
target_link_libraries(gpuvm_bench PRIVATE gpuvm_support CLI11::CLI11)
add_dependencies(gpuvm_bench gpuvm_preload)

add_executable(gpuvm_bench_linked linked.cpp)
set_target_properties(gpuvm_bench_linked PROPERTIES OUTPUT_NAME gpuvm-bench-linked)
target_link_libraries(gpuvm_bench_linked PRIVATE gpuvm gpuvm_support)

add_executable(libc-overhead libc_overhead.cpp turns.cpp)
target_link_libraries(libc-overhead PRIVATE -Wl,--as-needed gpuvm_support)
add_dependencies(libc-overhead gpuvm_preload)

add_executable(gpuvm_bench_queues queues.cpp)
set_target_properties(gpuvm_bench_queues PROPERTIES OUTPUT_NAME gpuvm-bench-queues)
target_link_libraries(gpuvm_bench_queues PRIVATE gpuvm_rig)

add_executable(small-transfers small_transfers.cpp)  # for recording.py
target_link_libraries(small-transfers PRIVATE gpuvm_support)

add_custom_target(bench COMMAND gpuvm_bench COMMAND gpuvm_bench --memory COMMAND gpuvm_bench --small-mallocs --rounds 9
                  COMMAND gpuvm_bench --cuda COMMAND gpuvm_bench_linked COMMAND libc-overhead
                  COMMAND gpuvm_bench_queues opencl COMMAND gpuvm_bench_queues cuda USES_TERMINAL)

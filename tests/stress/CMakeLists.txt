add_compile_options(-O2)
add_executable(stress main.cpp load.cpp route.cpp users.cpp watchdog.cpp)
gpuvm_unity(stress)
target_link_libraries(stress PRIVATE gpuvm gpuvm_support)
add_dependencies(stress gpuvm_preload)
add_dependencies(gpuvm_quick_tests stress)

add_test(NAME stress.short COMMAND stress --faults 100000 --seconds 40)
set_tests_properties(stress.short PROPERTIES TIMEOUT 400 PROCESSORS 2)

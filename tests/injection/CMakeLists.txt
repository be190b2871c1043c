add_compile_options(-O2)
gpuvm_add_suite(injection LIBRARIES gpuvm mock_gpu TIMEOUT 330)
target_include_directories(injection_test PRIVATE ${PROJECT_SOURCE_DIR}/src)

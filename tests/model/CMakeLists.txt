find_package(rapidcheck REQUIRED)
add_compile_options(-O1)
gpuvm_add_suite(model LIBRARIES gpuvm mock_gpu rapidcheck TIMEOUT 330)
gpuvm_unity(model_test)

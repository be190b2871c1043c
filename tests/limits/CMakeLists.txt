add_compile_options(-O2)
gpuvm_add_suite(limits LIBRARIES gpuvm mock_gpu TIMEOUT 330)
gpuvm_unity(limits_test)

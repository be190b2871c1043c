add_compile_options(-Og -g1)
gpuvm_add_suite(hooks LIBRARIES gpuvm mock_gpu)

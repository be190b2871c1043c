gpuvm_add_suite(hooks LIBRARIES gpuvm mock_gpu)

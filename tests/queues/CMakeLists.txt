gpuvm_add_suite(queues LIBRARIES gpuvm_rig_scene)
gpuvm_precompile(queues_test functional memory thread vector)

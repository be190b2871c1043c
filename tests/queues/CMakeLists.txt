gpuvm_add_suite(queues LIBRARIES gpuvm_rig_scene)
target_sources(queues_test PRIVATE ../mock_gpu/dma.cpp)
target_include_directories(queues_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
gpuvm_precompile(queues_test functional memory thread vector)

gpuvm_add_suite(unit LIBRARIES gpuvm_core)
target_sources(unit_test PRIVATE ${PROJECT_SOURCE_DIR}/src/linked/fast_path.cpp)
gpuvm_unity(unit_test)

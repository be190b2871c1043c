add_compile_options(-O1 -g1)
gpuvm_add_suite(unit LIBRARIES gpuvm_core)
target_sources(unit_test PRIVATE ${PROJECT_SOURCE_DIR}/src/linked/fast_path.cpp)

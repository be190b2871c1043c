# Or the compiler would remove some allocations, and assume the results of others.
add_compile_options(-fno-builtin)

add_library(pool_gpu STATIC gpu.cpp)
target_link_libraries(pool_gpu PUBLIC gpuvm_case mock_gpu)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/gpu\\.cpp$")
gpuvm_add_suite(pool SOURCES ${sources} LIBRARIES pool_gpu)

gpuvm_add_suite(pool_linked SOURCES linked/allocator.cpp LIBRARIES gpuvm pool_gpu)

find_package(rapidcheck REQUIRED)
gpuvm_add_suite(pool_model SOURCES model/blocks.cpp ../model/bytes.cpp ../model/property.cpp ../model/schedule.cpp
                LIBRARIES pool_gpu rapidcheck TIMEOUT 330)
gpuvm_unity(pool_model_test)

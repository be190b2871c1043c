# The mock lies apart, so that it is never found by accident.
file(GLOB mock_sources CONFIGURE_DEPENDS mock/*.cpp)
add_library(gpuvm_mock_cuda SHARED ${mock_sources} ../mock_gpu/dma.cpp)
set_target_properties(gpuvm_mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock)
target_include_directories(gpuvm_mock_cuda PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpuvm_mock_cuda PRIVATE pthread)
target_compile_options(gpuvm_mock_cuda PRIVATE -O1)
# The driver's calls to itself, and the addresses that it hands out, are never those of an interposer.
target_link_options(gpuvm_mock_cuda PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(mock/lookup.cpp ../mock_gpu/dma.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
gpuvm_unity(gpuvm_mock_cuda)

add_library(gpuvm_rig STATIC cuda_rig.cpp opencl_rig.cpp)
set_target_properties(gpuvm_rig PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(gpuvm_rig PUBLIC gpuvm gpuvm_support)
add_dependencies(gpuvm_rig gpuvm_mock_cuda)

add_library(gpuvm_rig_scene STATIC scene.cpp)
target_link_libraries(gpuvm_rig_scene PUBLIC gpuvm_rig gpuvm_case)

# A plain CUDA program's set-up, which the model uses too.
add_library(gpuvm_cuda_program STATIC program/gpu.cpp)
target_link_libraries(gpuvm_cuda_program PUBLIC gpuvm_support)
add_dependencies(gpuvm_cuda_program gpuvm_mock_cuda)

# Programs and libraries that the cases start or load. With no search path of their own, they find the driver
# that the mode chooses.
function(add_cuda_helper name kind source)
  if(kind STREQUAL PROGRAM)
    add_executable(cuda_${name} helpers/${source}.cpp)
    target_compile_definitions(cuda_${name} PRIVATE IS_PROGRAM)
  else()
    add_library(cuda_${name} MODULE helpers/${source}.cpp)
  endif()
  set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers)
  set_target_properties(cuda_${name} PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON
                                                RUNTIME_OUTPUT_DIRECTORY ${folder} LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_libraries(cuda_${name} PRIVATE -Wl,--as-needed ${ARGN})
  set(cuda_helpers ${cuda_helpers} cuda_${name} PARENT_SCOPE)
endfunction()

add_cuda_helper(links_driver PROGRAM linked_calls gpuvm_support gpuvm_mock_cuda)
add_cuda_helper(driver_plugin LIBRARY linked_calls gpuvm_support gpuvm_mock_cuda)
add_cuda_helper(probes_weakly PROGRAM weak_references gpuvm_support)
add_cuda_helper(weak_plugin LIBRARY weak_references gpuvm_support)
foreach(name cudart nccl cufile)
  add_cuda_helper(${name} LIBRARY toolkit_library)
endforeach()

gpuvm_add_suite(cuda LIBRARIES gpuvm_cuda_program DEPENDS ${cuda_helpers})
gpuvm_precompile(cuda_test functional string thread vector)
target_include_directories(cuda_test PRIVATE ${PROJECT_SOURCE_DIR}/include)

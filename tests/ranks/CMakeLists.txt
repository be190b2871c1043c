# Stand-ins with the names of the real libraries. They lie apart, so that none is found by accident.
function(add_network_mock name source)
  add_library(ranks_${name} SHARED helpers/${source}.cpp)
  set_target_properties(ranks_${name} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers/network)
  target_link_libraries(ranks_${name} PRIVATE ${ARGN})
  set(mocks ${mocks} ranks_${name} PARENT_SCOPE)
endfunction()

add_network_mock(ucm patcher)
add_network_mock(ucp transport)
add_network_mock(mpi mpi ranks_ucp)
add_network_mock(mpi-silent mpi ranks_ucp -nostartfiles)
add_network_mock(nccl-net user ranks_ucp ranks_mpi)
add_network_mock(solver user ranks_ucp ranks_mpi -Wl,-z,now)

function(add_static_mpi name mark)
  add_executable(ranks_${name} helpers/static_mpi.cpp)
  set_target_properties(ranks_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/helpers/network)
  target_compile_definitions(ranks_${name} PRIVATE "MARK=\"${mark}\"")
  target_link_libraries(ranks_${name} PRIVATE gpuvm_case)
  set(mocks ${mocks} ranks_${name} PARENT_SCOPE)
endfunction()

add_static_mpi(holds_open_mpi ompi_mpi_init)
add_static_mpi(holds_mpich MPIR_CVAR_DEBUG_HOLD)

# Or the compiler would remove some allocations.
add_compile_options(-fno-builtin)
gpuvm_add_suite(ranks LIBRARIES pool_gpu gpuvm_cuda_program DEPENDS ${mocks})

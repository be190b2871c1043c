find_package(OpenCL REQUIRED)

add_executable(solver solver/solver.cpp)
target_link_libraries(solver PRIVATE OpenCL::OpenCL)
target_compile_options(solver PRIVATE -g)  # so that a report can name its lines

# These must also run from a copy of bin/ and lib/ at another path.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
find_package(Threads REQUIRED)
add_custom_target(gpuvm_c_samples)
foreach(name add-arrays add-arrays-ro add-arrays-ondev add-arrays-ngpu image-filter out-of-core)
  add_executable(${name} linked/${name}.c)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(${name} PRIVATE gpuvm::gpuvm OpenCL::OpenCL Threads::Threads)
  add_dependencies(gpuvm_c_samples ${name})
endforeach()
include(cpp.cmake)

# What a bare `make` builds, also in a folder that is configured for the tests.
get_directory_property(samples BUILDSYSTEM_TARGETS)
add_custom_target(gpuvm_product)
add_dependencies(gpuvm_product gpuvm gpuvm_cli ${samples})

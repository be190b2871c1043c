// Getting between the program and CUDA's driver. gpuvm exports none of the driver's names, which would make
// libraries believe that CUDA is there, or take the place of their own stubs. It rewrites the driver's symbol
// table instead, so that the loader itself hands out the hooks on every route.
#pragma once

namespace gpuvm::hooks::cuda {

// Whether the process has a driver that gpuvm can use. Takes the loader's locks, and may clear dlerror().
bool hook_loaded_driver();

// Calls nothing, since a sanitizer looks up symbols before libc's functions work.
inline bool is_drivers_name(const char* name) {
  return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

}  // namespace gpuvm::hooks::cuda

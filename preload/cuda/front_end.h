#pragma once

namespace gpuvm::preload {

// Hooks CUDA's driver, if that has been loaded. Takes the loader's locks, and may clear dlerror().
void look_for_cuda();

}  // namespace gpuvm::preload

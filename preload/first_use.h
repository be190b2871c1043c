#pragma once

namespace gpuvm::preload {

// When the program first uses a driver. Takes the loader's locks.
void open_runtime();

}  // namespace gpuvm::preload

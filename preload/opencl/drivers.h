// Getting between the ICD loader and each driver, and handing out extension functions.
#pragma once

namespace gpuvm::preload {

// What dlsym should return in place of this symbol, or null.
void* hook_driver_symbol(const char* name, void* symbol);

}  // namespace gpuvm::preload

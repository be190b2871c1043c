// Getting between the ICD loader and each driver, and handing out extension functions.
#pragma once

#include "device/opencl/driver.h"

namespace gpuvm::preload {

// What dlsym should return in place of this symbol, or null.
void* hook_driver_symbol(const char* name, void* symbol);

// What the program should get in place of this extension function.
void* hook_extension(const char* name, void* function);

// Fills the table with gpuvm's entry points.
void cover_entry_points(opencl::Api& table, size_t driver_index);

}  // namespace gpuvm::preload

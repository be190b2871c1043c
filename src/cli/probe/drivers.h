// What the probe asks of each API. Their libraries are loaded at run time, since either may be missing.
#pragma once

#include "cli/json.h"

namespace gpuvm::cli {

// An inventory is an empty object if the library cannot be loaded. A self-test takes a device's place in it.
Json opencl_inventory();
Json opencl_self_test(size_t device_number);

Json cuda_inventory();
Json cuda_self_test(int device_number);

}  // namespace gpuvm::cli

// A linked array's results may lie in memory of the program's, which is about to go.
#pragma once

#include "device/cuda/linked_device.h"

namespace gpuvm::hooks::cuda {

// Both wait for the kernels that make the results, and leave those that are lost protected.
void fetch_results_in(Range device_addresses);
void leave_linked_device(gpuvm::cuda::LinkedDevice& device);

}  // namespace gpuvm::hooks::cuda

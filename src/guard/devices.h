// Tells the GPU's device files from others. It makes system calls.
#pragma once

namespace gpuvm::guard {

// A compute driver has used this descriptor, so its device is the GPU's.
void note_gpu_device(int descriptor);

// Whether it is a device, or a handle that a driver has made, and not the GPU's.
bool is_foreign_device(int descriptor);

}  // namespace gpuvm::guard

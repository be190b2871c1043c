// A kernel that fails ends every context of its process. Another process can still read exportable memory, so a
// helper does: this library, run as a program.
#pragma once

#include "device/cuda/exportable.h"

namespace gpuvm::preload {

// Notes what starting the helper takes, before the driver reads the environment. Takes the loader's locks.
void prepare_rescue();

// The host's bytes are writable.
[[nodiscard]] bool rescue(const cuda::Exportable& memory, size_t offset, Range host);

}  // namespace gpuvm::preload

// Memory that is registered with an RDMA device, which reads and writes it at any time.
#pragma once

#include "guard/call.h"

namespace gpuvm::guard {

// Before a registration, and after one that has succeeded. Libraries try out what a device cannot do.
void before_registering(Range bytes);
void after_registering(Range bytes);

// RDMA_VERBS_IOCTL, and what one registers. Its other pointers lead to the library's own memory.
inline constexpr unsigned verbs_request = 0xc0181b01;
Range registered_by(Word address);

}  // namespace gpuvm::guard

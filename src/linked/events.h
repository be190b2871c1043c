// The program's handles to fences.
#pragma once

#include "linked/runtime.h"

namespace gpuvm::linked {

// The handle keeps the fence until gpuvm_event_release.
gpuvm_event hand_out(FenceRef fence);

}  // namespace gpuvm::linked

#pragma once

#include "hooks/cuda/call.h"

namespace gpuvm::hooks::cuda {

// Settles what the driver reads or writes through a call's arguments, or it would fault while holding its
// locks. What a graph is given stays out of gpuvm's hands.
void prepare_arguments(const Call& call);

}  // namespace gpuvm::hooks::cuda

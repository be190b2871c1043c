// Kernels can reach the pages that the program registers, so gpuvm leaves them alone meanwhile.
#pragma once

#include "hooks/cuda/contexts.h"

namespace gpuvm::hooks::cuda {

// For a context that has ended.
void forget_registered(const ProgramContext& context);

}  // namespace gpuvm::hooks::cuda

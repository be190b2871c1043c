#pragma once

#include "hooks/cuda/front_end.h"

namespace gpuvm::preload {

// Whether the driver would accept the copy in the thread's context. Its copies on the device make other checks.
bool is_regular(const hooks::cuda::Transfer& transfer, const cuda::ProgramContext& context);

// Hands a regular copy of ordinary memory to the engine, with CUDA's commands as its CommandStream.
engine::Outcome substitute(const hooks::cuda::Transfer& transfer, cuda::ProgramContext& context);

}  // namespace gpuvm::preload

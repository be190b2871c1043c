#pragma once

#include "hooks/opencl/front_end.h"

namespace gpuvm::preload {

// Hands the transfer to the engine, with OpenCL's commands as its CommandStream.
engine::Outcome substitute(const hooks::Transfer& transfer);

}  // namespace gpuvm::preload

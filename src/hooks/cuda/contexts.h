#pragma once

#include "device/cuda/program_context.h"

namespace gpuvm::hooks::cuda {

using namespace gpuvm::cuda;

// Null if the thread has none, or the program has very many.
ProgramContext* current_context();

}  // namespace gpuvm::hooks::cuda

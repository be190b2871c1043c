// While a stream is capturing a graph, CUDA forbids calls that depend on the stream, the mode and the thread.
// So gpuvm adds none to any stream of the program's meanwhile.
#pragma once

#include "hooks/cuda/contexts.h"

namespace gpuvm::hooks::cuda {

bool any_capture();
bool is_capturing(Stream stream);

// For a context that has ended.
void forget_captures(const ProgramContext& context);

}  // namespace gpuvm::hooks::cuda

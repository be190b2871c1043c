// A host function may touch any array. A fetch could then be stuck behind the stream that it holds up, or
// behind a thread that waits for that stream inside the driver. So nothing is deferred while one is due.
#pragma once

#include "hooks/cuda/contexts.h"

namespace gpuvm::hooks::cuda {

// For a context that has ended: after a kernel has failed, its host functions never run.
void forget_host_functions(ProgramContext& context);

}  // namespace gpuvm::hooks::cuda

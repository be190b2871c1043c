// A graph copies at each launch. So its memory is not deferred, and linked arrays are settled at every launch.
#pragma once

#include "hooks/cuda/operands.h"
#include "os/vector.h"

namespace gpuvm::hooks::cuda {

// Until the memory is freed.
void leave_to_graph(const Operands& operands);

// Of all graphs.
os::Vector<HostUse> linked_arrays_in_graphs();

}  // namespace gpuvm::hooks::cuda

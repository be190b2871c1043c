#pragma once

namespace gpuvm::guard {

// Lets the malloc family hand out blocks of the pool. The process's calls of free are known to reach the
// guards.
void open_pool_to_heap();

}  // namespace gpuvm::guard

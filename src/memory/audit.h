// Compares what an array's record says with Linux's own view of its pages, whenever its lock is given up.
// That takes system calls, so it needs both a build with GPUVM_CHECKS and GPUVM_AUDIT in the environment.
#pragma once

#include "memory/array.h"

namespace gpuvm {

inline constinit bool audits_are_wanted = false;

// Aborts at a difference. The program must not have unmapped or protected a linked array itself.
void audit(const Array& array);

}  // namespace gpuvm

// A buffer of the program's may leave its link while kernels still use it. Its other links, present and future,
// must follow those kernels. Both functions need the lock of the replica's array.
#pragma once

#include "linked/linked_array.h"

namespace gpuvm::linked {

// Before a replica is destroyed.
void orphan_fences(LinkedReplica& replica);

// Makes the unfinished work that was left on the replica's memory since the last call its own.
void adopt_orphaned_fences(LinkedReplica& replica);

}  // namespace gpuvm::linked

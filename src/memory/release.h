// Giving memory back to the program, before it changes hands or goes away. Ranges need no alignment. Both
// are async-signal-safe, keep errno, and are cheap for memory that is not tracked.
#pragma once

#include "os/process.h"
#include "os/range.h"

namespace gpuvm {

// Syncs the bytes to the host, lifts all protection and retires pins: the memory is about to move or to change
// its nature. Linked arrays stay linked.
void release(Range bytes);

// As release, but the bytes are about to die, so those on whole pages are never fetched.
void drop(Range bytes);

// As drop, for a block of the pool that is freed. It stays one, and keeps its pin.
void drop_arrays(Range pages);

}  // namespace gpuvm

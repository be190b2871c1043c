// What the guards and the entry points ask of the core before host memory is used behind the processor's back,
// changes hands or goes away. Ranges need no alignment. Everything here is async-signal-safe, keeps errno,
// and is cheap for memory that is not tracked.
#pragma once

#include <atomic>

#include "memory/ranges_in_use.h"
#include "os/range.h"

namespace gpuvm {

// Set once the process has opened an OpenCL platform or called gpuvm_init. Until then nothing is tracked.
inline constinit std::atomic<bool> runtime_in_use = false;

// Linked arrays may lie in any memory, however small the allocation.
inline constinit std::atomic<size_t> linked_array_count = 0;

// Brings the bytes to the host and allows the access, until the next transfer protects them again.
void settle(Range bytes, Access access);

// The same with no reading ahead, for a caller that names all it needs.
void settle_exactly(Range bytes, Access access);

// Whether any array overlaps these bytes.
bool is_tracked(Range bytes);

// Brings the bytes to the host, lifts all protection and retires pins: the memory is about to move or to change
// its nature. Linked arrays stay linked.
void release(Range bytes);

// As release, but the bytes are about to die, so those on whole pages are never fetched.
void drop(Range bytes);

// Releases everything and protects nothing from now on. The reason goes into the summary.
void step_down(const char* reason);

// Settles buffers and keeps them unprotected while it lives: for the length of a system call or driver call.
class HostAccess {
 public:
  void add(Range bytes, Access access) {
    if (bytes.empty()) return;
    in_use_.add(bytes, access);
    if (!runtime_in_use.load(std::memory_order_relaxed)) return;
    ThreadRanges::mine().linger({});
    settle(bytes, access);
  }

 private:
  RangesInUse in_use_;
};

}  // namespace gpuvm

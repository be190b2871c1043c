// Before host memory is used behind the processor's back, by Linux or a driver. Ranges need no alignment.
// Everything here is async-signal-safe, keeps errno, and is cheap for memory that is not tracked.
#pragma once

#include "memory/ranges_in_use.h"
#include "os/process.h"

namespace gpuvm {

// Brings the bytes to the host and allows the access, until the next transfer protects them again.
void settle(Range bytes, Access access);

// The same with no reading ahead, for a caller that names all it needs.
void settle_exactly(Range bytes, Access access);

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

  bool has_slots() const { return in_use_.has_slots(); }

 private:
  RangesInUse in_use_;
};

}  // namespace gpuvm

// Where the program's memory came from, and so whether the preload may protect it.
#pragma once

#include "os/range.h"

namespace gpuvm::guard {

// Whether the bytes lie in private, writable memory that the guards saw made (a heap block or anonymous
// mappings), or in a loaded object's writable data, and are not excluded. May take the loader's lock.
bool is_trackable(Range bytes);

// Releases the bytes, and keeps their pages untrackable until they are freed or unmapped. Async-signal-safe.
void exclude(Range bytes);

// Null if the process's malloc, free, operator new and operator delete reach the guards, else a reason for
// step_down. Calls them, and the loader.
const char* allocator_problem();

// Whether the process's calls reach this library's guards: not when it was loaded after libc, or after another
// copy of gpuvm.
bool is_live();

// While one lives, what this thread allocates or maps is the driver's, and is never trackable.
class DriverScope {
 public:
  explicit DriverScope(bool in_driver = true) : before_(active_) { active_ = in_driver; }
  DriverScope(const DriverScope&) = delete;
  ~DriverScope() { active_ = before_; }

  static bool active() { return active_; }

 private:
  static inline constinit thread_local bool active_ = false;
  bool before_;
};

}  // namespace gpuvm::guard

// Nothing is protected while the program may make a system call that no guard sees.
#pragma once

#include <atomic>

namespace gpuvm::guard {

// At the process's first use of a device, if the guards are live. Takes the loader's locks.
void prepare_for_raw_calls();

// Whether they cannot be trapped, so that only a look at the code keeps gpuvm exact.
bool raw_calls_go_unseen();

// If so, steps down for a new object that could make one. Takes the loader's locks.
void look_for_raw_calls();
inline constinit std::atomic<bool> has_other_namespaces = false;  // whose objects it does not see

}  // namespace gpuvm::guard

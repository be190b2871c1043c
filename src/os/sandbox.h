#pragma once

#include <atomic>

namespace gpuvm::os {

// Set once the program has asked for a seccomp filter. Any system call of gpuvm's own could then kill it.
inline constinit std::atomic<bool> sandboxed = false;

}  // namespace gpuvm::os

// System calls that go around libc, as Go's, rustix's and liburing's do. They are trapped, and meet the same
// guards as syscall().
#pragma once

#include <csignal>

namespace gpuvm::guard {

// The handler for SIGSYS.
void on_trap(int signal, siginfo_t* info, void* context);

}  // namespace gpuvm::guard

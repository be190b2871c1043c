// System calls that go around libc, as Go's, rustix's and liburing's do. They are trapped, and meet the same
// guards as syscall().
#pragma once

#include <csignal>

#include "guard/call.h"

namespace gpuvm::guard {

// The handler for SIGSYS.
void on_trap(int signal, siginfo_t* info, void* context);

// The stack pointer of the code that made the call.
Address callers_stack(const Call& call);

}  // namespace gpuvm::guard

// Threads from before gpuvm took faults have no stack of gpuvm's, since a process that never uses a GPU must
// see no added system call. Each gets one at its next allocation, OpenCL call, context switch or fault. For a
// thread whose next step is a fault on a full stack that is too late, so those that sleep are sent a signal.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>

namespace gpuvm::early_threads {

// Whether the program has started any.
inline constinit std::atomic<bool> exist = false;

// Sends SIGSEGV to those that would not notice, and waits for the answers.
void call();

// The SIGSEGV handler calls this. True if the signal was that call.
bool answer(const siginfo_t& info, ucontext_t& context);

}  // namespace gpuvm::early_threads

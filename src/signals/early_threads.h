// Threads from before gpuvm took faults have no stack of gpuvm's and are not armed for dispatch, since a
// process that never uses a GPU must see no added system call. Only a thread itself can change that, so each is
// sent a signal, at a moment when it will not notice.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace gpuvm::early_threads {

// Calls the threads that are not in os::known_threads, and waits a while for the answers. `on_alternate` if
// that is where the signal's frame lands. Returns a thread that is still unknown, or 0. Unless system calls are
// trapped, only sleeping threads are called, and the others get their stack at their next guard or fault.
pid_t call(bool on_alternate);

// The SIGSEGV handler calls this. True if the signal was that call.
bool answer(const siginfo_t& info, ucontext_t& context);

}  // namespace gpuvm::early_threads

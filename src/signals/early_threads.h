// Threads from before gpuvm took faults have no stack of gpuvm's and are not armed for dispatch, since a
// process that never uses a GPU must see no added system call. Only a thread itself can change that, so each is
// sent a signal, at a moment when it will not notice.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace gpuvm::early_threads {

enum class Stack : bool { threads_own, alternate };  // where the signal's frame lands

// Calls the threads that are not in os::known_threads, and waits a while for the answers. Those that sleep with
// room on their stack can be called either way, the others only on the alternate one. `have_alternates` if the
// program is known to give its threads one. Returns a thread that is still unknown, or 0.
pid_t call(Stack stack, bool have_alternates);

// The SIGSEGV handler calls this. True if the signal was that call.
bool answer(const siginfo_t& info, ucontext_t& context);

}  // namespace gpuvm::early_threads

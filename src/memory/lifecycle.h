// When pages may be protected: from the first need until a fork, the exit, or a reason to step down.
#pragma once

#include <atomic>

#include "os/lock.h"

namespace gpuvm {

// Whether the program's calls reach the guards. If not, a later handler can take SIGSEGV away unseen.
inline constinit std::atomic<bool> guards_are_live = true;

// For gpuvm_init and the hooking of drivers.
inline constinit os::Mutex setup_mutex(os::Rank::setup);

// Starts the workers and takes SIGSEGV, once. Called with no array locked, since it asks the loader and libc.
[[nodiscard]] bool start_runtime();

// Brings all arrays home at exit, before the exit handlers that are registered so far.
void settle_at_exit();

// Called with the array locked, so that whoever bars protection can wait for it by taking that lock.
bool may_protect();

// This is the child of a fork, where the parent's devices are out of reach.
bool in_forked_child();

// Run by pthread_atfork, and by the guards of the calls that skip it.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace gpuvm

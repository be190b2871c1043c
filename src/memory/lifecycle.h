// When pages may be protected: from the first need until a fork or the exit.
#pragma once

#include <atomic>

#include "os/process.h"

namespace gpuvm {

// Starts the workers and takes SIGSEGV, once. Called with no array locked, since it asks the loader and libc.
[[nodiscard]] bool start_runtime();
bool runtime_has_started();

// The guards set this before they count one of `unseen_spells`. Each start_runtime calls it until it returns
// true: all calls are seen again, and what the unseen ones changed is known.
inline constinit std::atomic<bool (*)()> catch_up_on_calls = nullptr;

// Lives around code that goes around the guards, with nothing protected.
class UnseenCalls {
 public:
  UnseenCalls();
  UnseenCalls(const UnseenCalls&) = delete;
  ~UnseenCalls();
};

// Syncs results to the host at exit, before the exit handlers that are registered so far.
void settle_at_exit();

// Run by pthread_atfork, and by the guards of the calls that skip it.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace gpuvm

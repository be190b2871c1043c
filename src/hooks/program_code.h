// The program's callbacks and native kernels run where and when the driver calls them. A fetch may need that
// very thread, or lie behind that very command. So while one is due no array is tracked, and every transfer
// passes through. Linked arrays are the program's to settle.
#pragma once

#include <utility>

#include "os/process.h"

namespace gpuvm::hooks {

// Set while the thread is in the driver on the program's behalf, holding nothing of gpuvm's.
inline constinit thread_local bool in_program_call = false;

// No new array is tracked between these two. The caller of the first sees to the present ones.
void announce_callback();
void retire_callback();

inline bool any_shadowed_arrays() { return array_count != linked_array_count; }

// The first leaves those for which it would have to wait.
void untrack_idle_arrays();
void untrack_arrays();

inline void prepare_for_callback() {
  announce_callback();
  untrack_arrays();
}

// While one lives, what the thread allocates, starts or raises is the program's, even on a driver's thread.
class ProgramScope {
 public:
  ProgramScope();
  ProgramScope(const ProgramScope&) = delete;
  ~ProgramScope();

 private:
  DriverScope not_the_driver_{false};
  bool was_in_call_ = std::exchange(in_program_call, false);
  os::SignalSet unblocked_ = std::exchange(os::kept_from_driver, 0);
};

// With this thread's signal mask. Runs it here if no thread can be started.
void run_on_new_thread(void* (*body)(void*), void* argument);

// Calls a function that was announced, and retires it.
template <class Function, class... Arguments>
void run_callback(Function function, Arguments... arguments) {
  const ProgramScope scope;
  function(arguments...);
  retire_callback();
}

}  // namespace gpuvm::hooks

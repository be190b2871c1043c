// The program's callbacks and native kernels run where and when the driver calls them, and may touch any array.
// A fetch must then not lie behind that very command, nor need that very thread. So while one is due, no
// download is left unfinished, and there is no array on a device that cannot work beside callbacks. Linked
// arrays are the program's to settle.
#pragma once

#include <utility>

#include "engine/device_lock.h"
#include "os/process.h"

namespace gpuvm::hooks {

// Set while the thread is in the driver on the program's behalf, holding nothing of gpuvm's.
inline constinit thread_local bool in_program_call = false;

// The engine keeps that rule for new copies between these two. The caller of the first sees to the present
// ones.
using engine::announce_callback;
using engine::retire_callback;

bool arrays_are_safe();
bool make_arrays_safe_at_once();  // false if it would have to wait
void make_arrays_safe();

inline void prepare_for_callback() {
  announce_callback();
  make_arrays_safe();
}

inline bool any_shadowed_arrays() { return array_count != linked_array_count; }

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

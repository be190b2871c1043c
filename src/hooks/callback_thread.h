// The program's callbacks run on a thread of gpuvm's. On a driver's thread, one that touched a protected page
// would wait for a fetch that needs that very thread.
#pragma once

#include <atomic>

namespace gpuvm::hooks {

// Set while the thread is in the driver on the program's behalf, holding nothing of gpuvm's.
inline constinit thread_local bool in_program_call = false;

struct Callback {
  void (*run)(Callback&) = nullptr;
  void (*destroy)(Callback&) = nullptr;
  Callback* next = nullptr;
  std::atomic<int> owners = 2;  // the two threads
};

// False if callbacks have to run where the driver calls them.
bool start_callback_thread();

// Called by the driver. Waits for the callback, as the driver expects, unless gpuvm needs the driver meanwhile.
void relay(Callback& callback);

// After a call of the program's that waited for commands: waits for the callbacks that the driver went on
// without, as some drivers would have finished them by then.
void catch_up_on_callbacks();

}  // namespace gpuvm::hooks

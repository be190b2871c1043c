// What /proc says of this process's threads. Nothing here allocates or locks.
#pragma once

#include <sys/types.h>

#include "os/file.h"

namespace gpuvm::os {

// False if the threads cannot be listed.
template <class Visit>
bool for_each_thread(Visit visit) {
  return File("/proc/self/task", O_RDONLY | O_DIRECTORY).for_each_number(visit);
}

struct TaskState {
  bool ended = false;
  bool awake = false;
  bool blocks_segv = false;
  bool busy_in_libc = false;     // awake, with even the signals blocked that only libc can block
  bool runs_no_program = false;  // a helper of libc's or of Linux's
  bool uninterruptible = false;  // asleep where no handler can wake it, as the parent of a vfork is
  uint64_t start_time = 0;       // tells a thread from a later one with the same id
};

TaskState task_state(pid_t thread);

bool is_traced();

}  // namespace gpuvm::os

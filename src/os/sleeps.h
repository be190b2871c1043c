// The system call in which another thread of this process sleeps. Nothing here allocates or locks.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "os/range.h"

namespace gpuvm::os {

struct Sleep {
  static constexpr long hidden = -1;  // from a process that may not dump core. The thread may be running, too.

  long system_call;
  std::array<Address, 6> arguments;
  Address stack_pointer, instruction;

  // Whether it has done nothing so far, and can be made again after a SIGSEGV.
  bool can_restart() const;
};

// Nothing if the thread is running.
std::optional<Sleep> sleep_of(pid_t thread);

}  // namespace gpuvm::os

// What /proc says of this process's threads. Nothing here allocates or locks.
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <cstddef>

#include "os/file.h"

namespace gpuvm::os {

// False if the threads cannot be listed.
template <class Visit>
bool for_each_thread(Visit visit) {
  const File tasks("/proc/self/task", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 4096> buffer{};
  for (;;) {
    const long size = sys(SYS_getdents64, tasks.descriptor(), buffer.data(), buffer.size());
    if (size <= 0) return size == 0;
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[offset]);
      std::string_view name = &buffer[offset + offsetof(dirent64, d_name)];
      if (const auto thread = static_cast<pid_t>(take_number(name, 10))) visit(thread);
      offset += entry->d_reclen;
    }
  }
}

struct TaskState {
  bool ended = false;
  bool awake = false;
  bool blocks_segv = false;
  bool busy_in_libc = false;     // awake, with even the signals blocked that only libc can block
  bool uninterruptible = false;  // asleep where no handler can wake it, as the parent of a vfork is
  uint64_t start_time = 0;       // tells a thread from a later one with the same id
};

TaskState task_state(pid_t thread);

}  // namespace gpuvm::os

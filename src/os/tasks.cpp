#include "os/tasks.h"

#include <cerrno>

#include "os/message.h"
#include "os/signals.h"

namespace gpuvm::os {
namespace {

// Numbered as in proc(5). The name, field 2, may hold any character, so counting starts after it.
std::string_view field(std::string_view stat, unsigned number) {
  stat.remove_prefix(stat.rfind(')') + 1);
  for (unsigned passed = 2; passed < number; ++passed) stat.remove_prefix(stat.find(' ') + 1);
  return stat;
}

// The mask in `stat` stops at signal 31.
bool blocks_libc_signal(pid_t thread) {
  std::array<char, 4096> buffer;
  std::string_view status = File(Text("/proc/self/task/", thread, "/status").c_str()).read(buffer);
  constexpr std::string_view label = "\nSigBlk:\t";
  const size_t place = status.find(label);
  if (place == std::string_view::npos) return false;
  status.remove_prefix(place + label.size());
  return take_number(status, 16) & signal_bit(libc_signal);
}

}  // namespace

TaskState task_state(pid_t thread) {
  std::array<char, 1024> buffer;
  const std::string_view stat = File(Text("/proc/self/task/", thread, "/stat").c_str()).read(buffer);
  if (stat.empty()) return {.ended = sys(SYS_tgkill, sys(SYS_getpid), thread, 0) == -ESRCH};
  const std::string_view state = field(stat, 3);
  std::string_view start_time = field(stat, 22);
  std::string_view blocked = field(stat, 32);
  const bool blocks_segv = take_number(blocked, 10) & signal_bit(SIGSEGV);
  const bool awake = state.starts_with('R') || state.starts_with('D');
  return {.ended = state.starts_with('Z') || state.starts_with('X'),
          .awake = awake,
          .blocks_segv = blocks_segv,
          .busy_in_libc = blocks_segv && awake && blocks_libc_signal(thread),
          .uninterruptible = state.starts_with('D'),
          .start_time = take_number(start_time, 10)};
}

}  // namespace gpuvm::os

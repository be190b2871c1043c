#include "os/tasks.h"

#include <cerrno>

#include "os/message.h"
#include "os/signals.h"
#include "os/thread.h"

namespace gpuvm::os {
namespace {

// Numbered as in proc(5). The name, field 2, may hold any character, so counting starts after it.
std::string_view field(std::string_view stat, unsigned number) {
  stat.remove_prefix(stat.rfind(')') + 1);
  for (unsigned passed = 2; passed < number; ++passed) stat.remove_prefix(stat.find(' ') + 1);
  return stat;
}

uint64_t status_number(pid_t thread, std::string_view label, unsigned base) {
  std::array<char, 4096> buffer;
  std::string_view status = File(Text("/proc/self/task/", thread, "/status").c_str()).read(buffer);
  const size_t place = status.find(label);
  if (place == std::string_view::npos) return 0;
  status.remove_prefix(place + label.size());
  return take_number(status, base);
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
  // The mask in `stat` stops at signal 31. Only libc's helper for timers blocks 32 without 33.
  const SignalSet mask = blocks_segv ? status_number(thread, "\nSigBlk:\t", 16) : 0;
  const bool blocks_libc_signal = mask & signal_bit(libc_signal);
  constexpr uint64_t io_worker = 0x10;  // PF_IO_WORKER
  std::string_view flags = field(stat, 9);
  return {.ended = state.starts_with('Z') || state.starts_with('X'),
          .awake = awake,
          .blocks_segv = blocks_segv,
          .busy_in_libc = awake && blocks_libc_signal,
          .runs_no_program =
              take_number(flags, 10) & io_worker || (mask & signal_bit(libc_signal - 1) && !blocks_libc_signal),
          .uninterruptible = state.starts_with('D'),
          .start_time = take_number(start_time, 10)};
}

bool is_traced() { return status_number(thread_id(), "\nTracerPid:\t", 10) != 0; }

}  // namespace gpuvm::os

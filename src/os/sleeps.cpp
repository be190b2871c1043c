#include "os/sleeps.h"

#include <sys/socket.h>

#include "os/file.h"
#include "os/message.h"
#include "os/pages.h"
#include "os/signals.h"

namespace gpuvm::os {

// The file has the call's number, its six arguments and the two registers.
std::optional<Sleep> sleep_of(pid_t thread) {
  std::array<char, 256> buffer;
  std::string_view line = File(Text("/proc/self/task/", thread, "/syscall").c_str()).read(buffer);
  if (line.empty()) return Sleep{Sleep::hidden, {}, 0, 0};
  if (line.front() < '0' || line.front() > '9') return {};
  const auto take_word = [&] {
    line.remove_prefix(std::min(line.size(), std::string_view(" 0x").size()));
    return take_number(line, 16);
  };
  Sleep sleep{static_cast<long>(take_number(line, 10)), {}, 0, 0};
  for (Address& argument : sleep.arguments) argument = take_word();
  sleep.stack_pointer = take_word();
  sleep.instruction = take_word();
  return sleep;
}

bool Sleep::can_restart() const {
  constexpr long futex_waitv = 449;
  switch (system_call) {
    case SYS_futex:
    case futex_waitv:
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_accept:
    case SYS_accept4:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_open:
    case SYS_openat: return true;
    case SYS_recvfrom: return !(arguments[3] & MSG_WAITALL);
    case SYS_recvmsg: return !(arguments[2] & MSG_WAITALL);
    case SYS_io_uring_enter: return static_cast<unsigned>(arguments[1]) == 0;
    case SYS_rt_sigtimedwait: {  // it must not take the signal for the program's
      SignalSet awaited = 0;
      return peek(arguments[0], awaited) && !(awaited & signal_bit(SIGSEGV));
    }
    default: return false;
  }
}

}  // namespace gpuvm::os

#include "signals/early_threads.h"

#include <cerrno>
#include <optional>
#include <utility>

#include "os/message.h"
#include "os/pages.h"
#include "os/signals.h"
#include "os/tasks.h"
#include "os/thread.h"

extern "C" void* __libc_stack_end;

namespace gpuvm::early_threads {
namespace {

constinit std::atomic<int> unanswered = 0;

struct Sleep {
  long system_call;
  Address stack_pointer, instruction;
};

// The file has the call's number, its six arguments and the two registers.
std::optional<Sleep> sleep_of(pid_t thread) {
  std::array<char, 256> buffer;
  std::string_view line = os::File(os::Text("/proc/self/task/", thread, "/syscall").c_str()).read(buffer);
  if (line.empty() || line.front() < '0' || line.front() > '9') return {};
  Sleep sleep{static_cast<long>(os::take_number(line, 10)), 0, 0};
  while (line.starts_with(" 0x")) {
    line.remove_prefix(3);
    sleep.stack_pointer = std::exchange(sleep.instruction, os::take_number(line, 16));
  }
  return sleep;
}

// These have done nothing while they sleep, and can be made again.
bool can_restart(long system_call) {
  return system_call == SYS_futex || system_call == SYS_read || system_call == SYS_nanosleep ||
         system_call == SYS_clock_nanosleep;
}

// Linux reads the set before it looks at the invalid `how`.
bool is_readable(Address address) {
  return os::sys(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(os::SignalSet)) != -EFAULT;
}

// Whether the thread is on its real stack, with room for a frame. libc's list of robust mutexes lies at the top
// of that, and a guard page at the bottom.
bool has_room(pid_t thread, Address stack_pointer) {
  constexpr size_t room = 8 * KiB, deepest = 256 * KiB;
  Address top = address_of(__libc_stack_end);
  size_t size = 0;
  if (thread != os::sys(SYS_getpid) && os::sys(SYS_get_robust_list, thread, &top, &size) != 0) return false;
  if (top - stack_pointer > deepest) return false;
  for (Address page = align_down(stack_pointer - room, os::page_size()); page < top; page += os::page_size())
    if (!is_readable(page)) return false;
  return true;
}

void call_thread(pid_t thread) {
  if (thread == os::thread_id() || os::task_state(thread).blocks_segv) return;
  const std::optional<Sleep> sleep = sleep_of(thread);
  if (!sleep || !can_restart(sleep->system_call) || !has_room(thread, sleep->stack_pointer)) return;
  siginfo_t info{};
  info.si_signo = SIGSEGV;
  info.si_code = SI_QUEUE;
  info.si_pid = static_cast<pid_t>(sleep->system_call);
  info.si_uid = static_cast<uid_t>(sleep->instruction);
  info.si_value.sival_ptr = &unanswered;
  if (os::sys(SYS_rt_tgsigqueueinfo, os::sys(SYS_getpid), thread, SIGSEGV, &info) == 0) ++unanswered;
}

}  // namespace

void call() {
  constexpr uint64_t patience_ns = 1'000'000'000;
  if (!exist) return;
  os::for_each_thread(call_thread);
  for (const uint64_t start = os::now_ns(); unanswered > 0 && os::now_ns() - start < patience_ns;)
    os::pause_after(0);
}

bool answer(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != SI_QUEUE || info.si_value.sival_ptr != &unanswered) return false;
  greg_t* registers = context.uc_mcontext.gregs;
  if (registers[REG_RAX] == -EINTR && static_cast<uid_t>(registers[REG_RIP]) == info.si_uid) {
    constexpr greg_t instruction_bytes = 2;
    registers[REG_RAX] = info.si_pid;
    registers[REG_RIP] -= instruction_bytes;
  }
  --unanswered;
  return true;
}

}  // namespace gpuvm::early_threads

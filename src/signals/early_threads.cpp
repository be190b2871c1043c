#include "signals/early_threads.h"

#include <cerrno>
#include <optional>

#include "os/known_threads.h"
#include "os/pages.h"
#include "os/signals.h"
#include "os/sleeps.h"
#include "os/tasks.h"
#include "os/thread.h"
#include "os/vector.h"
#include "signals/timer.h"
#include "signals/trapping.h"

extern "C" void* __libc_stack_end;

namespace gpuvm::early_threads {
namespace {

constinit char mark = 0;  // its address tells the call from other signals
constinit os::ThreadSet unanswered;

// Whether the thread is on its real stack, with room for a frame. libc's list of robust mutexes lies at the top
// of that, and a guard page at the bottom.
bool has_room(Address top, Address stack_pointer) {
  constexpr size_t room = 8 * KiB, deepest = 8 * MiB;
  if (top - stack_pointer > deepest) return false;
  for (Address page = align_down(stack_pointer - room, os::page_size()); page < top; page += os::page_size())
    if (!os::is_page_readable(page)) return false;
  return true;
}

// 0 for a thread that libc did not start: it may have no variables of its own, which every handler needs.
Address top_of_stack(pid_t thread) {
  Address top = 0;
  size_t size = 0;
  if (thread == os::sys(SYS_getpid)) return address_of(__libc_stack_end);
  os::sys(SYS_get_robust_list, thread, &top, &size);
  return top;
}

class RollCall {
 public:
  explicit RollCall(bool on_alternate) : on_alternate_(on_alternate) {}
  RollCall(const RollCall&) = delete;
  ~RollCall() {
    for (const Timer& timer : timers_) os::sys(SYS_timer_delete, timer.id);
  }

  // Goes round until a listing shows nobody to wait for, since running threads start others.
  pid_t run() {
    for (unsigned round = 0;; os::pause_after(std::min(round++, 3U))) {
      pid_t missing = 0;
      bool waits = false;
      const bool listed = os::for_each_thread([&](pid_t thread) {
        const std::optional<uint64_t> patience_ns = reach(thread);
        if (!patience_ns) return;
        missing = thread;
        waits |= os::now_ns() - start_ns_ < *patience_ns;
      });
      if (!listed) return os::thread_id();
      if (!waits || trapping::has_met_conflict) return missing;
    }
  }

 private:
  struct Timer {
    pid_t thread;
    int id;
  };

  // How long the thread is worth waiting for. Nothing if it is accounted for.
  std::optional<uint64_t> reach(pid_t thread) {
    constexpr uint64_t for_an_answer_ns = 2'000'000'000, for_a_change_ns = 200'000'000;
    if (os::known_threads.contains(thread) || thread == os::thread_id()) return {};
    const uint64_t ran_ns = os::running_time_ns(thread);
    const os::TaskState state = os::task_state(thread);
    if (state.ended || state.runs_no_program) return {};
    const uint64_t if_busy = state.awake && trapping::is_on() ? for_a_change_ns : 0;
    const Address top = top_of_stack(thread);
    if (state.blocks_segv || !top) return state.busy_in_libc ? 10 * if_busy : if_busy;
    if (unanswered.contains(thread)) return for_an_answer_ns;
    const std::optional<os::Sleep> sleep = os::sleep_of(thread);
    const bool runs = !sleep || (state.awake && sleep->system_call == os::Sleep::hidden);
    if (runs && !trapping::is_on()) return 0;
    if (runs) return start_timer_for(thread), for_an_answer_ns;
    if (!sleep->can_restart() || !(on_alternate_ || has_room(top, sleep->stack_pointer))) return if_busy;
    if (os::running_time_ns(thread) == ran_ns) wake(thread, *sleep);
    return for_an_answer_ns;
  }

  // One that counts the thread's own time expires on the way back to the program, so it interrupts no call.
  void start_timer_for(pid_t thread) {
    if (timers_.find_if([&](const Timer& timer) { return timer.thread == thread; })) return;
    const int id = start_timer(SIGSEGV, {.sival_ptr = &mark}, {{}, {0, 1}}, thread, os::clock_of(thread));
    if (id != no_timer) timers_.push_back({thread, id});
  }

  static void wake(pid_t thread, const os::Sleep& sleep) {
    siginfo_t info{};
    info.si_signo = SIGSEGV;
    info.si_code = SI_QUEUE;
    info.si_errno = static_cast<int>(sleep.system_call);
    info.si_pid = static_cast<pid_t>(sleep.stack_pointer);
    info.si_uid = static_cast<uid_t>(sleep.instruction);
    info.si_value.sival_ptr = &mark;
    unanswered.insert(thread);
    if (os::sys(SYS_rt_tgsigqueueinfo, os::sys(SYS_getpid), thread, SIGSEGV, &info) != 0)
      unanswered.erase(thread);
  }

  const bool on_alternate_;
  const uint64_t start_ns_ = os::now_ns();
  os::Vector<Timer> timers_;
};

}  // namespace

pid_t call(bool on_alternate) { return RollCall(on_alternate).run(); }

bool answer(const siginfo_t& info, ucontext_t& context) {
  if ((info.si_code != SI_QUEUE && info.si_code != SI_TIMER) || info.si_value.sival_ptr != &mark) return false;
  greg_t* registers = context.uc_mcontext.gregs;
  if (info.si_code == SI_QUEUE && registers[REG_RAX] == -EINTR &&
      static_cast<uid_t>(registers[REG_RIP]) == info.si_uid &&
      static_cast<pid_t>(registers[REG_RSP]) == info.si_pid) {
    registers[REG_RAX] = info.si_errno;
    registers[REG_RIP] -= os::syscall_bytes;
  }
  trapping::arm(context);
  if (!trapping::is_on()) os::known_threads.insert(os::thread_id());
  unanswered.erase(os::thread_id());
  return true;
}

}  // namespace gpuvm::early_threads

#include "signals/postpone.h"

#include <cerrno>
#include <utility>

#include "os/process.h"
#include "os/world.h"
#include "signals/forwarding.h"
#include "signals/kept.h"
#include "signals/timer.h"

namespace gpuvm {

os::SignalSet unrelayed_signals() {
  using Postponed = os::HandlersPostponed;
  constexpr os::SignalSet crashes =
      os::signal_bit(SIGBUS) | os::signal_bit(SIGFPE) | os::signal_bit(SIGILL) | os::signal_bit(SIGSYS);
  return Postponed::unrelayed & ~(Postponed::deliverable | Postponed::let_through | crashes);
}

namespace postpone {
namespace {

using os::busy;

constinit thread_local KeptSignals kept;
constinit thread_local std::atomic<os::Semaphore*> sleeper = nullptr;

// The reminder is a SIGSEGV, the signal that is always deliverable. A thread that does not run counts none.
constexpr itimerspec reminder_period{{0, 5'000'000}, {0, 5'000'000}};
constexpr unsigned reminders_in_a_second = 200;
constinit thread_local int reminder = no_timer;
constinit thread_local unsigned reminders = 0;

// The futex operation that the signal interrupted, or -1. A system call leaves the end of its instruction in
// rcx. Linux steps back over the instruction to restart it, or else leaves only EINTR to go by.
long futex_operation(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const bool restarts = registers[REG_RAX] == SYS_futex && registers[REG_RCX] == registers[REG_RIP] + 2;
  const bool has_failed = registers[REG_RAX] == -EINTR && registers[REG_RCX] == registers[REG_RIP];
  const greg_t operation = registers[REG_RSI] & ~FUTEX_CLOCK_REALTIME;
  return (restarts || has_failed) && (operation & ~FUTEX_PRIVATE_FLAG) <= FUTEX_WAIT_BITSET && operation >= 0
             ? operation & FUTEX_CMD_MASK
             : -1;
}

bool must_wait(const ucontext_t& context) {
  const bool is_overdue = reminders >= reminders_in_a_second;
  if (busy.locks) return !(busy.waiting && is_overdue);
  if (own_stack::is_in_use(context)) return true;
  if (!any_arrays()) return false;
  // A thread that waits for the allocator's lock does not hold it. The holder may have been stopped by a
  // collector, which now waits for this signal.
  const long operation = futex_operation(context);
  if (busy.allocates() && operation < 0) return true;
  // libc sleeps on a condition with a bit set, and on a mutex without.
  return busy.in_driver && operation != FUTEX_WAIT_BITSET && !(busy.waiting && reminders) && !is_overdue;
}

bool is_reminder(const siginfo_t& info) {
  return info.si_code == SI_TIMER && info.si_value.sival_ptr == &reminder;
}

// Linux drops the pending signal of a deleted timer, and with it any that has become one with it, until the
// thread takes it. A request to stop must not go that way: this thread may count as stopped already.
void end_reminders() {
  os::sys(SYS_timer_delete, std::exchange(reminder, no_timer));
  constexpr os::SignalSet segv = os::signal_bit(SIGSEGV);
  constexpr timespec no_wait{};
  // The timer's may lie behind another, so look for a request once more when none is left.
  siginfo_t taken, foreign{};
  do {
    taken = {};
    os::sys(SYS_rt_sigtimedwait, &segv, &taken, &no_wait, sizeof segv);
    if (!os::stop_if_asked(taken) && taken.si_signo && !is_reminder(taken)) foreign = taken;
  } while (taken.si_signo);
  if (foreign.si_signo) os::signal_this_thread(foreign);
}

void let_in() {
  if (busy.locks || busy.in_driver || busy.allocates()) return;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  send_again();
  reminders = 0;
  os::change_mask(SIG_SETMASK, before);
}

}  // namespace

void send_again() {
  if (!os::let_signals_in.exchange(nullptr)) return;
  if (reminder != no_timer) end_reminders();
  kept.send();
}

bool is_needed(int signal, const ucontext_t& context) {
  return busy.locks || must_wait(context) || kept.has_queue_of(signal);
}

bool put_off(siginfo_t& record, const os::Action& action, ucontext_t& context) {
  // A signal for this very thread may be a collector's, which must not stop it with a lock.
  const bool waits = must_wait(context) || (busy.locks && record.si_code == SI_TKILL);
  if (!waits) {
    kept.exchange_for_oldest(record);
    return false;
  }
  if (!kept.add(record, action)) return false;
  os::let_signals_in = let_in;
  forwarding::cut_short(context);
  if (os::Semaphore* semaphore = sleeper) semaphore->post();
  // With an array comes gpuvm's handler for SIGSEGV.
  if (reminder == no_timer && any_arrays())
    reminder = start_timer(SIGSEGV, {.sival_ptr = &reminder}, reminder_period);
  return true;
}

bool take_reminder(const siginfo_t& info, ucontext_t& context) {
  if (!is_reminder(info)) return false;
  if (!os::let_signals_in) return true;
  ++reminders;
  forwarding::cut_short(context);
  if (!must_wait(context)) send_again();
  return true;
}

os::Busy before_handler() {
  const os::Busy interrupted = busy;
  os::set_busy(busy, {});
  reminders = 0;
  os::catch_up_on_signals();
  return interrupted;
}

void after_handler(os::Busy interrupted) { os::set_busy(busy, interrupted); }

Waking::Waking(os::Semaphore& semaphore) { sleeper = &semaphore; }
Waking::~Waking() { sleeper = nullptr; }

bool Waking::handler_is_due() {
  return os::let_signals_in && busy.locks == 1 && !busy.in_driver && !busy.allocates();
}

}  // namespace postpone
}  // namespace gpuvm

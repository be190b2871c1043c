#include "signals/postpone.h"

#include <cerrno>

#include "memory/registry.h"
#include "os/thread.h"
#include "signals/segv_mask.h"

namespace gpuvm {
namespace {

// The allocator may go on to wait for a thread that a collector has stopped, while the collector waits for the
// signal that is put off here. So a timer looks in on the thread, by the signal that is always deliverable.
constexpr int no_timer = -1;
constinit thread_local std::atomic<int> reminder = no_timer;

bool start_reminder() {
  if (reminder != no_timer) return true;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGSEGV;
  event.sigev_value.sival_ptr = &reminder;
  event._sigev_un._tid = os::thread_id();
  int timer = no_timer;
  if (os::sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0) return false;
  constexpr itimerspec period{{0, 5'000'000}, {0, 5'000'000}};
  os::sys(SYS_timer_settime, timer, 0, &period, nullptr);
  reminder = timer;
  return true;
}

void end_reminder() {
  if (const int timer = reminder.exchange(no_timer); timer != no_timer) os::sys(SYS_timer_delete, timer);
}

// To restart a system call, Linux steps back over the instruction, whose end it has left in rcx.
bool waits_for_lock(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  return registers[REG_RAX] == SYS_futex && registers[REG_RCX] == registers[REG_RIP] + 2;
}

// The next signal could find a one-shot handler not yet put back, and queued values are promised in order.
bool may_be_late(int signal, const os::Action& action, const siginfo_t& record) {
  const bool is_queued = os::signal_bit(signal) & os::real_time_signals && record.si_code == SI_QUEUE;
  return !(action.flags & SA_RESETHAND) && !is_queued;
}

}  // namespace

// A thread that waits for the allocator's lock does not hold it.
bool InAllocator::admit_if_waiting(ucontext_t& context) {
  if (!waits_for_lock(context)) return false;
  end_reminder();
  segv_mask::bits_of(context.uc_sigmask) &= ~put_off_;
  return true;
}

// Leaves the signal pending, and blocked in the interrupted code.
bool InAllocator::put_off(int signal, const siginfo_t* info, ucontext_t& context) {
  if (!any_arrays()) return false;
  const os::SignalSet handlers_mask = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  const os::Action action = os::change_action(signal);
  siginfo_t record{};
  record.si_signo = signal;
  if (action.flags & SA_SIGINFO) record = *info;  // else Linux has filled in none
  if (!may_be_late(signal, action, record) || !start_reminder() || os::signal_this_thread(record) != 0) {
    if (!put_off_) end_reminder();
    os::change_mask(SIG_SETMASK, handlers_mask);
    return false;
  }
  os::SignalSet& interrupted = segv_mask::bits_of(context.uc_sigmask);
  put_off_ |= os::signal_bit(signal) & ~interrupted;
  interrupted |= os::signal_bit(signal);
  return true;
}

void InAllocator::deliver(Handler handler, int signal, siginfo_t* info, ucontext_t& context) {
  if (!admit_if_waiting(context) && put_off(signal, info, context)) return;
  // The handler itself is outside the allocator, and may wait for further signals.
  const bool was_marked = marked_.exchange(false);
  const os::SignalSet owed = put_off_.exchange(0);
  handler(signal, info, &context);
  put_off_ |= owed;
  marked_ = was_marked;
}

bool InAllocator::take_reminder(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != SI_TIMER || info.si_value.sival_ptr != &reminder) return false;
  if (active()) admit_if_waiting(context);
  return true;
}

void InAllocator::let_signals_in() {
  const int allocators_errno = errno;
  const os::SignalSet signals = put_off_.exchange(0);
  end_reminder();
  os::change_mask(SIG_UNBLOCK, signals);
  errno = allocators_errno;
}

}  // namespace gpuvm

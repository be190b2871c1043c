#include "signals/postpone.h"

#include <gnu/libc-version.h>
#include <link.h>

#include <bit>
#include <cerrno>
#include <span>

#include "os/process.h"
#include "os/slots.h"
#include "os/thread.h"
#include "signals/segv_mask.h"

namespace gpuvm {
namespace {

using Handler = InAllocator::Handler;

constexpr int no_timer = -1;

constinit std::atomic<os::SignalSet> ever_handled = 0;

// A timer that signals this thread, or no_timer.
int start_timer(int signal, sigval value, const itimerspec& when) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value = value;
  event._sigev_un._tid = os::thread_id();
  int timer = no_timer;
  if (os::sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0) return no_timer;
  os::sys(SYS_timer_settime, timer, 0, &when, nullptr);
  return timer;
}

// The allocator may go on to wait for a thread that a collector has stopped, while the collector waits for the
// signal that is put off here. So a timer looks in on the thread, by the signal that is always deliverable.
constinit thread_local std::atomic<int> reminder = no_timer;

bool start_reminder() {
  constexpr itimerspec period{{0, 5'000'000}, {0, 5'000'000}};
  if (reminder == no_timer) reminder = start_timer(SIGSEGV, {.sival_ptr = &reminder}, period);
  return reminder != no_timer;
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

// What a timer brings back with the signal.
struct Delay {
  static constexpr uint32_t own_mark = 0x6770'766d;
  uint32_t mark, number;
};

constinit std::atomic<Address> libc_begin = 0, libc_end = 0;

int find_libc(dl_phdr_info* object, size_t, void*) {
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const Address begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD ||
        reinterpret_cast<Address>(&gnu_get_libc_version) - begin >= segment.p_memsz)
      continue;
    libc_begin = begin;
    libc_end = begin + segment.p_memsz;
    return 1;
  }
  return 0;
}

// A thread that sleeps, or that raises or unblocks the signal, is not at work in the allocator. A system call
// leaves the end of its instruction in rcx, and Linux steps back over it to restart it.
bool may_be_allocating(int signal, const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const auto at = static_cast<Address>(registers[REG_RIP]);
  if (at < libc_begin || at >= libc_end) return false;
  if (registers[REG_RCX] == registers[REG_RIP] + 2)
    return registers[REG_RAX] == SYS_clone;  // fork has all locks
  if (registers[REG_RCX] != registers[REG_RIP]) return true;
  const bool was_raised = registers[REG_RSI] == os::thread_id() && registers[REG_RDX] == signal;
  const bool was_unblocked = (registers[REG_RDI] == SIG_UNBLOCK || registers[REG_RDI] == SIG_SETMASK) &&
                             registers[REG_R10] == sizeof(os::SignalSet);
  return registers[REG_RAX] != -EINTR && !was_raised && !was_unblocked;
}

// Returns how often the signal has been delayed, and makes its record again what pthread_kill gave.
uint32_t undo_delay(siginfo_t& info) {
  const auto delay = std::bit_cast<Delay>(info.si_value);
  if (info.si_code != SI_TIMER || delay.mark != Delay::own_mark) return 0;
  os::sys(SYS_timer_delete, info.si_timerid);
  info.si_code = SI_TKILL;
  info.si_pid = static_cast<pid_t>(os::sys(SYS_getpid));
  info.si_uid = static_cast<uid_t>(os::sys(SYS_getuid));
  info.si_value = {};
  return delay.number;
}

// By a timer, since the interrupted code might keep a mask that had the signal blocked. For about 75 ms in all,
// since a thread may stay in libc for ever, copying or spinning.
[[gnu::noinline]] bool delay_collector(Handler relay, int signal, siginfo_t* info, const ucontext_t& context) {
  constexpr uint32_t most_delays = 1000;
  constexpr long first_delay_ns = 25'000, delay_growth_ns = 100;
  // A later handler may chain to the relay, and `signal` may put it back with no record to come.
  const os::Action action = os::change_action(signal);
  if (reinterpret_cast<void*>(action.handler) != reinterpret_cast<void*>(relay) || !(action.flags & SA_SIGINFO))
    return false;
  const uint32_t number = undo_delay(*info) + 1;
  return info->si_code == SI_TKILL && info->si_pid == os::sys(SYS_getpid) && number <= most_delays &&
         (collector_signals & os::signal_bit(signal)) && may_be_allocating(signal, context) &&
         start_timer(signal, std::bit_cast<sigval>(Delay{Delay::own_mark, number}),
                     {{}, {0, first_delay_ns + number * delay_growth_ns}}) != no_timer;
}

template <size_t slot>
struct Relay {
  static void call(int signal, siginfo_t* info, void* context);
};
using Relays = os::Slots<Relay, 64>;

// Ends in a jump, so that a handler finds its stack as it would have.
template <size_t slot>
void Relay<slot>::call(int signal, siginfo_t* info, void* context) {
  const auto handler = reinterpret_cast<Handler>(Relays::targets[slot].load());
  // Another library may have the relay, and call it with the number alone.
  if (context == __builtin_dwarf_cfa()) {
    auto& interrupted = *static_cast<ucontext_t*>(context);
    if (libc_end && delay_collector(call, signal, info, interrupted)) return;
    if (InAllocator::active()) return InAllocator::deliver(handler, signal, info, interrupted);
  }
  handler(signal, info, context);
}

}  // namespace

os::SignalSet handled_routine_signals() { return ever_handled & ~os::SignalsBlocked::let_through; }

void note_action(int signal) {
  if (signal < 1 || signal >= NSIG || !(routine_signals & os::signal_bit(signal)) || DriverScope::active())
    return;
  if (os::change_action(signal).is_function()) ever_handled |= os::signal_bit(signal);
}

void* relay_for(int signal, void* handler) {
  // Not those that the interrupted code raises itself, nor libc's, nor those whose sending discards others.
  constexpr os::SignalSet can_wait = [] {
    os::SignalSet set = os::real_time_signals | UINT32_MAX >> 1;
    for (const int other : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, os::segv_stand_in,
                            SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU})
      set &= ~os::signal_bit(other);
    return set;
  }();
  if (signal < 1 || signal >= NSIG || !(can_wait & os::signal_bit(signal))) return handler;
  void* relay = Relays::wrap(handler_behind(handler));
  return relay ? relay : handler;
}

void* handler_behind(void* relay) { return Relays::unwrap(relay); }

void keep_collector_out_of_libc() {
  dl_iterate_phdr(find_libc, nullptr);
  for (os::SignalSet signals = collector_signals & ~os::SignalsBlocked::deliverable; signals;
       signals &= signals - 1) {
    const int signal = std::countr_zero(signals) + 1;
    os::Action action = os::change_action(signal);
    if (!action.is_function() || (action.flags & SA_RESETHAND)) continue;
    void* const relay = Relays::wrap(handler_behind(reinterpret_cast<void*>(action.handler)));
    if (!relay) continue;
    action.handler = reinterpret_cast<void (*)(int)>(relay);
    action.flags |= SA_SIGINFO;
    os::change_action(signal, &action);
  }
}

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

// Signal masks under all their names. signals/segv_mask.h has the idea.
#include <cerrno>

#include "guard/buffers.h"
#include "guard/forks.h"
#include "guard/real_mask.h"
#include "signals/program_segv.h"
#include "signals/relay.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

using os::SignalSet;
using os::stand_in_bit;
using segv_mask::segv_bit;
using segv_mask::StandIn;

// Only gpuvm's handler can make SIGSEGV behave as blocked. A vfork child merely lives to call exec.
void honour_blocking(SignalSet real_mask) {
  if (segv_mask::spares_segv && (real_mask & stand_in_bit) && !program_segv::is_in_front() && !os::sandboxed &&
      !is_vfork_child())
    program_segv::stay_in_front();
}

[[gnu::constructor]] void trust_guards() {
  if (is_live()) rely_on_relays();
}

Word change_mask(Call& call) {
  const bool was_armed = trapping::is_armed;
  Buffers held(call);
  held.signal_set(held.b);
  if (held.b != call.b) {
    auto& changed = *as_pointer<SignalSet>(held.b);
    // In a handler that ran before gpuvm's was in front, SIGSEGV is really blocked.
    if (as_int(call.a) == SIG_UNBLOCK)
      changed |= *as_pointer<SignalSet>(call.b) & (segv_bit | os::signal_bit(SIGSYS));
    else
      honour_blocking(changed);
    if (as_int(call.a) != SIG_UNBLOCK && changed & os::signal_bit(SIGSYS) && !DriverScope::active())
      trapping::has_blocked_sigsys = true;
  }
  held.out<SignalSet>(call.c);
  const Word result = held.forward();
  if (auto* before = as_pointer<SignalSet>(call.c); before && as_int(result) == 0)
    *before = segv_mask::for_program(*before);
  if (trapping::is_armed != was_armed) segv_mask::repair();
  return result;
}

// The BSD calls keep a mask in an int.
Word with_short_mask(Call& call) {
  call.a = mask_for_linux(static_cast<unsigned>(call.a));
  honour_blocking(call.a);
  return call.forward();
}
Word get_short_mask(Call& call) { return segv_mask::for_program(static_cast<unsigned>(call.forward())); }
Word exchange_short_mask(Call& call) {
  return segv_mask::for_program(static_cast<unsigned>(with_short_mask(call)));
}

Word with_one_signal(Call& call) {
  if (const int signal = as_int(call.a);
      segv_mask::may_have_stand_in(signal) || signal == os::segv_stand_in || signal == os::sys_stand_in) {
    const SignalSet set = mask_for_linux(os::signal_bit(signal));
    honour_blocking(set);
    call.a = std::countr_zero(set) + 1;
  }
  return call.forward();
}

Word pause_either_way(Call& call) { return as_int(call.b) ? with_one_signal(call) : with_short_mask(call); }

Word get_thread_attribute(Call& call) {
  const Word result = call.forward();
  auto& mask = *as_pointer<SignalSet>(call.b);
  mask = segv_mask::for_program(mask);
  return result;
}

// What the program calls a signal that is pending.
int true_name(int signal) {
  for (const StandIn& stand_in : segv_mask::stand_ins)
    if (signal == stand_in.number && stand_in.has_postponed) return stand_in.signal;
  return signal;
}

Word get_pending(Call& call) {
  Buffers held(call);
  held.out<SignalSet>(call.a);
  const Word result = held.forward();
  auto* pending = as_pointer<SignalSet>(call.a);
  for (const StandIn& stand_in : segv_mask::stand_ins)
    if (as_int(result) == 0 && stand_in.has_postponed && (*pending & stand_in.bit()))
      *pending = (*pending & ~stand_in.bit()) | stand_in.real_bit();
  return result;
}

Word wait_for_number(Call& call) {
  Buffers held(call);
  held.signal_set(held.a);
  const Word error = held.forward();
  if (as_int(error) == 0) *as_pointer<int>(call.b) = true_name(*as_pointer<int>(call.b));
  return error;
}

bool awaits_postponed(SignalSet awaited) {
  return std::ranges::any_of(segv_mask::stand_ins, [&](const StandIn& stand_in) {
    SignalSet pending = 0;
    return stand_in.has_postponed && os::sys(SYS_rt_sigpending, &pending, sizeof pending) == 0 &&
           (pending & awaited & stand_in.bit());
  });
}

template <bool timed>
Word wait_for_info(Call& call) {
  Buffers held(call);
  held.signal_set(held.a);
  held.out<siginfo_t>(call.b);
  if (timed) held.in<timespec>(call.c);
  Word result = held.forward();
  // Postponing an awaited SIGSEGV interrupts the wait for it.
  if (as_int(result) < 0 && errno == EINTR && awaits_postponed(*as_pointer<SignalSet>(held.a)))
    result = held.forward();
  const int signal = true_name(as_int(result));
  if (signal == as_int(result)) return result;
  if (call.b) as_pointer<siginfo_t>(call.b)->si_signo = signal;
  return signal;
}

}  // namespace

void adopt_inherited_mask() {
  static constinit std::atomic<bool> is_done = false;
  if (is_done || !is_live() || is_done.exchange(true)) return;
  const SignalSet inherited = os::change_mask(SIG_BLOCK, 0);
  if (!(inherited & segv_bit)) return;
  honour_blocking(stand_in_bit);
  os::change_mask(SIG_SETMASK, segv_mask::for_linux(inherited));
}

void bequeath_ignored_signals() {
  for (const int signal : {SIGSEGV, SIGSYS}) {
    if (!program_segv::is_in_front(signal) || os::sandboxed ||
        program_segv::exchange(signal, nullptr).handler != SIG_IGN)
      continue;
    if (runtime_in_use && !is_vfork_child())
      step_down(Level::staged, "the program ignores SIGSEGV or SIGSYS, and starts another",
                "Do not ignore those.");
    program_segv::withdraw(signal);
  }
}

GUARD_FUNCTION(sigprocmask, change_mask);
GUARD_FUNCTION(pthread_sigmask, change_mask);
GUARD_NUMBER(rt_sigprocmask, change_mask);
GUARD_FUNCTION(sigblock, exchange_short_mask);
GUARD_FUNCTION(sigsetmask, exchange_short_mask);
GUARD_FUNCTION(siggetmask, get_short_mask);
GUARD_FUNCTION(sighold, with_one_signal);
GUARD_FUNCTION(sigrelse, with_one_signal);
FUNCTION(pthread_attr_setsigmask_np, signal_set(b));
GUARD_FUNCTION(pthread_attr_getsigmask_np, get_thread_attribute);

NUMBER(rt_sigsuspend, signal_set(a));
LIKE(sigsuspend, rt_sigsuspend);
LIKE(__sigsuspend, rt_sigsuspend);
GUARD_FUNCTION(sigpause, with_short_mask);
GUARD_FUNCTION(__xpg_sigpause, with_one_signal);
GUARD_FUNCTION(__sigpause, pause_either_way);

// A wait for SIGSEGV itself would swallow the signal that stops a thread for publishing.
GUARD_FUNCTION(sigwait, wait_for_number);
GUARD_FUNCTION(sigwaitinfo, wait_for_info<false>);
GUARD_FUNCTION(sigtimedwait, wait_for_info<true>);
GUARD_NUMBER(rt_sigtimedwait, wait_for_info<true>);
BOTH(signalfd, signal_set(b));
NUMBER(signalfd4, signal_set(b));
GUARD_FUNCTION(sigpending, get_pending);
GUARD_NUMBER(rt_sigpending, get_pending);

}  // namespace gpuvm::guard

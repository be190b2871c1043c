#include "signals/relay.h"

#include "os/process.h"
#include "os/slots.h"
#include "os/tasks.h"
#include "signals/postpone.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_init();

namespace gpuvm {
namespace {

using os::signal_bit;

// The interrupted code may have raised these itself, and cannot go on without the handler.
constexpr os::SignalSet crash_signals = signal_bit(SIGBUS) | signal_bit(SIGFPE) | signal_bit(SIGILL) |
                                        signal_bit(SIGTRAP) | signal_bit(SIGSYS) | signal_bit(SIGABRT);

// Once the main thread has ended, there may be none of the program's left to take a signal.
bool leaves_this_thread() {
  return on_driver_thread && DriverScope::active() && any_arrays() &&
         !os::task_state(static_cast<pid_t>(os::sys(SYS_getpid))).ended;
}

bool is_from_outside(const siginfo_t& record) {
  return record.si_code == SI_USER && record.si_pid != 0 && record.si_pid != os::sys(SYS_getpid);
}

// False if the handler is to run here and now.
[[gnu::noinline]] bool divert(int signal, siginfo_t* info, ucontext_t& context, SignalHandler relay,
                              bool leaves) {
  const os::SignalSet handlers_mask = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  os::Action action = os::change_action(signal);
  siginfo_t record{};
  if (action.flags & SA_SIGINFO) record = *info;  // else Linux has filled in none
  record.si_signo = signal;
  const bool can_wait =
      !(crash_signals & signal_bit(signal)) || is_from_outside(record) || forwarding::is_under_way();
  if (!can_wait || (leaves ? record.si_code == SI_TKILL : !postpone::put_off(record, action, context))) {
    if (action.flags & SA_SIGINFO) *info = record;
    os::change_mask(SIG_SETMASK, handlers_mask);
    return false;
  }
  if ((action.flags & SA_RESETHAND) && action.handler == SIG_DFL) {
    action.handler = reinterpret_cast<void (*)(int)>(reinterpret_cast<void*>(relay));
    os::change_action(signal, &action);
  }
  if (leaves) {
    // Only now is it blocked, so that the thread takes default actions as it would without gpuvm.
    os::kept_from_driver |= signal_bit(signal);
    segv_mask::bits_of(context.uc_sigmask) |= signal_bit(signal);
    os::signal_this_process(record);
  }
  return true;
}

// Linux has switched stacks only for a handler that asked for it.
[[gnu::noinline]] void receive(int signal, siginfo_t* info, ucontext_t* context, SignalHandler handler,
                               SignalHandler relay, bool on_alternate = true) {
  if (trapping::is_armed) segv_mask::repair();  // the handler's mask may be from before that
  if (forwarding::keep_interruption({signal, handler, relay, 0}, *info, *context)) return;
  // The thread stays busy, so that only such signals come in.
  if (os::busy.locks && (os::HandlersPostponed::let_through & signal_bit(signal)) &&
      !own_stack::is_in_use(*context))
    return handler(signal, info, context);
  const bool leaves = leaves_this_thread();
  if ((leaves || postpone::is_needed(signal, *context)) && divert(signal, info, *context, relay, leaves))
    return;
  if (own_stack::has_frame(*context))
    own_stack::move_frame({signal, info, context, handler}, on_alternate, run_handler);
  run_handler(signal, info, context, handler);
}

// The thread may be armed before the handler returns to a mask that blocks SIGSYS.
[[gnu::noinline]] void run_early_handler(int signal, siginfo_t* info, ucontext_t* context,
                                         SignalHandler handler) {
  handler(signal, info, context);
  os::SignalSet& mask = segv_mask::bits_of(context->uc_sigmask);
  if (os::spares_sigsys) mask = segv_mask::deliverable(mask);
}

template <size_t slot>
struct Relay {
  static void call(int signal, siginfo_t* info, void* context);
};
using Relays = os::Slots<Relay, 128>;

// Ends in a jump, so that without the runtime a handler finds its stack as it would have.
template <size_t slot>
void Relay<slot>::call(int signal, siginfo_t* info, void* context) {
  const auto handler = reinterpret_cast<SignalHandler>(Relays::targets[slot].load());
  if (!runtime_in_use) {
    if (context == __builtin_dwarf_cfa() &&
        segv_mask::bits_of(static_cast<ucontext_t*>(context)->uc_sigmask) & signal_bit(SIGSYS))
      return run_early_handler(signal, info, static_cast<ucontext_t*>(context), handler);
    return handler(signal, info, context);
  }
  if (context == __builtin_dwarf_cfa())
    return receive(signal, info, static_cast<ucontext_t*>(context), handler, call);
  // Another library stands in front, and may pass the number alone.
  if (signal >= 1 && signal < NSIG) os::HandlersPostponed::unrelayed |= signal_bit(signal);
  handler(signal, info, context);
}

}  // namespace

void* relay_for(int signal, void* handler) {
  if (signal < 1 || signal >= NSIG || signal == SIGSEGV) return handler;
  rely_on_relays();
  void* relay = Relays::wrap(handler_behind(handler));
  // ThreadSanitizer runs handlers when it sees fit.
  if (!relay || __tsan_init) os::HandlersPostponed::unrelayed |= signal_bit(signal);
  return relay ? relay : handler;
}

void* handler_behind(void* relay) { return Relays::unwrap(relay); }

bool is_reserved(int signal) {
  return signal == os::libc_signal || signal == os::libc_signal - 1 ||
         std::ranges::any_of(segv_mask::stand_ins, [&](const segv_mask::StandIn& stand_in) {
           return stand_in.number == signal && stand_in.has_postponed;
         });
}

void relay_interruption(const forwarding::Interruption& kept, siginfo_t* info, ucontext_t* context) {
  const bool on_alternate = os::change_action(kept.signal).flags & SA_ONSTACK;
  os::change_mask(SIG_SETMASK, kept.mask);
  receive(kept.signal, info, context, kept.handler, kept.relay, on_alternate);
}

void rely_on_relays() {
  os::SignalSet all = ~os::SignalSet{0};
  os::HandlersPostponed::unrelayed.compare_exchange_strong(all, 0);
  own_stack::possible = !__tsan_init;
}

void run_handler(int signal, siginfo_t* info, ucontext_t* context, SignalHandler handler) {
  const bool is_virtual = own_stack::before_handler(*context);
  const os::Busy interrupted = postpone::before_handler();
  handler(signal, info, context);
  postpone::after_handler(interrupted);
  if (is_virtual) own_stack::after_handler(*context);
  os::SignalSet& mask = segv_mask::bits_of(context->uc_sigmask);
  mask = segv_mask::deliverable(mask);
}

}  // namespace gpuvm

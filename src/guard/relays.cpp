#include "guard/relays.h"

#include "guard/provenance.h"
#include "os/slots.h"
#include "signals/postpone.h"

namespace gpuvm::guard {
namespace {

using os::SignalSet;

// Not those that the interrupted code raises itself, nor libc's, nor those whose sending discards others.
constexpr SignalSet can_wait = [] {
  SignalSet set = os::real_time_signals | UINT32_MAX >> 1;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, os::segv_stand_in,
                           SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU})
    set &= ~os::signal_bit(signal);
  return set;
}();

template <size_t slot>
struct Relay {
  static void call(int signal, siginfo_t* info, void* context);
};
using Relays = os::Slots<Relay, 64>;

// Ends in a jump, so that a handler finds its stack as it would have.
template <size_t slot>
void Relay<slot>::call(int signal, siginfo_t* info, void* context) {
  const auto handler = reinterpret_cast<InAllocator::Handler>(Relays::targets[slot].load());
  // Another library may have the relay, and call it with the number alone.
  if (context == __builtin_dwarf_cfa() && InAllocator::active())
    return InAllocator::deliver(handler, signal, info, *static_cast<ucontext_t*>(context));
  handler(signal, info, context);
}

}  // namespace

Word relay_for(int signal, Word handler) {
  // SIG_DFL, SIG_IGN and SIG_HOLD are small numbers, and SIG_ERR is -1.
  const bool is_function = handler > reinterpret_cast<Word>(SIG_HOLD) && handler != failure;
  if (!is_function || signal < 1 || signal >= NSIG || !(can_wait & os::signal_bit(signal)) || !is_live())
    return handler;
  void* relay = Relays::wrap(as_pointer(handler_behind(handler)));
  return relay ? address_of(relay) : handler;
}

Word handler_behind(Word relay) { return address_of(Relays::unwrap(as_pointer(relay))); }

}  // namespace gpuvm::guard

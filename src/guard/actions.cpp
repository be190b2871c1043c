// Signal actions under all their names: those of SIGSEGV and SIGSYS are kept behind gpuvm's handlers, the
// others behind a relay, and no handler's mask may really block the two.
#include "guard/buffers.h"
#include "guard/real_mask.h"
#include "signals/program_segv.h"
#include "signals/relay.h"

namespace gpuvm::guard {
namespace {

using os::Action;

Word as_word(sighandler_t handler) { return reinterpret_cast<Word>(handler); }
sighandler_t as_handler(Word word) { return reinterpret_cast<sighandler_t>(word); }

Word relayed(Word signal, Word handler) {
  // SIG_DFL, SIG_IGN and SIG_HOLD are small numbers, and SIG_ERR is -1.
  const bool is_function = handler > as_word(SIG_HOLD) && handler != failure;
  return is_function && is_live() ? address_of(relay_for(as_int(signal), as_pointer(handler))) : handler;
}
Word unrelayed(Word relay) { return address_of(handler_behind(as_pointer(relay))); }

bool is_ours_to_keep(Word signal) { return program_segv::is_in_front(as_int(signal)); }

// Another thread may have put gpuvm's handler in front meanwhile.
Word forward_action(const Call& call) {
  const Word result = call.forward();
  if (is_ours_to_keep(call.a)) program_segv::stay_in_front(as_int(call.a));
  return result;
}

// For the calls that take a handler and return the one before.
Word forward_handler(Call& call) {
  call.b = relayed(call.a, call.b);
  return unrelayed(forward_action(call));
}

// libc's struct sigaction and Linux's.
sighandler_t& handler_of(struct sigaction& action) { return action.sa_handler; }
sighandler_t& handler_of(Action& action) { return action.handler; }
os::SignalSet& mask_of(struct sigaction& action) { return segv_mask::bits_of(action.sa_mask); }
os::SignalSet& mask_of(Action& action) { return action.mask; }

using program_segv::exchange;
struct sigaction exchange(int signal, const struct sigaction* wanted) {
  const Action action = wanted ? program_segv::to_action(*wanted) : Action{};
  return program_segv::to_sigaction(exchange(signal, wanted ? &action : nullptr));
}

template <class Structure>
Word change_action(Call& call) {
  Buffers held(call);
  const auto* given = held.peek<const Structure>(call.b);
  auto* before = held.peek<Structure>(call.c, 1, Access::write);
  if ((call.b && !given) || (call.c && !before)) return call.forward();
  Structure wanted{};
  if (given) {
    wanted = *given;
    mask_of(wanted) = mask_for_linux(mask_of(wanted));
    handler_of(wanted) = as_handler(relayed(call.a, as_word(handler_of(wanted))));
    held.b = address_of(&wanted);
  }
  Word result = 0;
  if (is_ours_to_keep(call.a)) {
    const Structure kept = exchange(as_int(call.a), given ? &wanted : nullptr);
    if (before) *before = kept;
  } else {
    result = forward_action(held);
  }
  if (before && as_int(result) == 0) {
    mask_of(*before) = segv_mask::for_program(mask_of(*before));
    handler_of(*before) = as_handler(unrelayed(as_word(handler_of(*before))));
  }
  return result;
}

Word exchange_handler(Word signal, Word handler, unsigned flags, os::SignalSet mask) {
  struct sigaction action = program_segv::to_sigaction({as_handler(handler), flags, nullptr, mask});
  return unrelayed(as_word(exchange(as_int(signal), &action).sa_handler));
}

bool can_keep_handler(const Call& call) { return is_ours_to_keep(call.a) && call.b != as_word(SIG_ERR); }

Word set_bsd_handler(Call& call) {
  if (!can_keep_handler(call)) return forward_handler(call);
  return exchange_handler(call.a, call.b, SA_RESTART, segv_mask::for_linux(os::signal_bit(as_int(call.a))));
}

Word set_one_shot_handler(Call& call) {
  if (!can_keep_handler(call)) return forward_handler(call);
  return exchange_handler(call.a, call.b, SA_RESETHAND | SA_NODEFER, 0);
}

Word ignore(Call& call) {
  if (!is_ours_to_keep(call.a)) return forward_action(call);
  exchange_handler(call.a, as_word(SIG_IGN), 0, 0);
  return 0;
}

Word set_interrupting(Call& call) {
  if (!is_ours_to_keep(call.a)) return forward_action(call);
  Action action = program_segv::exchange(as_int(call.a), nullptr);
  action.flags = as_int(call.b) ? action.flags & ~SA_RESTART : action.flags | SA_RESTART;
  exchange(as_int(call.a), &action);
  return 0;
}

// sigset() blocks the signal, or sets its handler and unblocks it.
Word set_or_hold(Call& call) {
  const os::SignalSet bit =
      segv_mask::may_have_stand_in(as_int(call.a)) ? mask_for_linux(os::signal_bit(as_int(call.a))) : 0;
  const Word hold = as_word(SIG_HOLD);
  if (bit == os::stand_in_bit && !os::sandboxed) program_segv::stay_in_front();
  if (!is_ours_to_keep(call.a)) return forward_handler(call);
  const Word before = call.b == hold
                          ? unrelayed(as_word(program_segv::exchange(as_int(call.a), nullptr).handler))
                          : exchange_handler(call.a, call.b, 0, 0);
  return os::change_mask(call.b == hold ? SIG_BLOCK : SIG_UNBLOCK, bit) & bit ? hold : before;
}

}  // namespace

GUARD_FUNCTION(sigaction, change_action<struct sigaction>);
GUARD_FUNCTION(__sigaction, change_action<struct sigaction>);
GUARD_NUMBER(rt_sigaction, change_action<Action>);
GUARD_FUNCTION(signal, set_bsd_handler);
GUARD_FUNCTION(bsd_signal, set_bsd_handler);
GUARD_FUNCTION(ssignal, set_bsd_handler);
GUARD_FUNCTION(sysv_signal, set_one_shot_handler);
GUARD_FUNCTION(__sysv_signal, set_one_shot_handler);
GUARD_FUNCTION(sigset, set_or_hold);
GUARD_FUNCTION(sigignore, ignore);
GUARD_FUNCTION(siginterrupt, set_interrupting);

}  // namespace gpuvm::guard

#include "guard/notifications.h"

#include <array>
#include <utility>

#include "guard/buffers.h"
#include "guard/probes.h"
#include "memory/step_down.h"
#include "os/slots.h"
#include "signals/own_stack.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

using Notify = void (*)(sigval);

// One entry point for each distinct function, so that nothing has to live as long as its last call.
template <size_t slot>
struct Entry {
  static void call(sigval value);
};
using Entries = os::Slots<Entry, 32>;

template <size_t slot>
void Entry<slot>::call(sigval value) {
  segv_mask::repair();
  own_stack::provide();
  trapping::arm();
  reinterpret_cast<Notify>(Entries::targets[slot].load())(value);
}

Notify entry_for(Notify function) {
  if (void* entry = Entries::wrap(Entries::unwrap(reinterpret_cast<void*>(function))))
    return reinterpret_cast<Notify>(entry);
  step_down(Level::staged, "the program has too many SIGEV_THREAD functions", "Let it use 32 at most.");
  return function;
}

template <Word Call::*argument>
Word with_event(Call& call) {
  Buffers held(call);
  sigevent event{};
  lead_to_entry(held, held.*argument, event);
  return held.forward();
}

}  // namespace

void lead_to_entry(sigevent& event) {
  if (event.sigev_notify == SIGEV_THREAD && event.sigev_notify_function && is_live())
    event.sigev_notify_function = entry_for(event.sigev_notify_function);
}

void lead_to_entry(Buffers& call, Word& argument, sigevent& copy) {
  const auto* given = call.peek<const sigevent>(argument);
  if (!given || given->sigev_notify != SIGEV_THREAD) return;
  lead_to_entry(copy = *given);
  argument = address_of(&copy);
}

GUARD_FUNCTION(timer_create, with_event<&Call::b>);
GUARD_FUNCTION(mq_notify, with_event<&Call::b>);
GUARD_FUNCTION(getaddrinfo_a, with_event<&Call::d>);

}  // namespace gpuvm::guard

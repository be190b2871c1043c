// libc calls a SIGEV_THREAD timer's function with every signal really blocked.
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

// One entry point for each distinct function, so that nothing has to live as long as the timer's last call.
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
  if (void* entry = Entries::wrap(reinterpret_cast<void*>(function))) return reinterpret_cast<Notify>(entry);
  step_down(Level::staged, "the program has too many timer functions", "Let it use 32 at most.");
  return function;
}

Word create_timer(Call& call) {
  Buffers held(call);
  const auto* given = held.peek<const sigevent>(call.b);
  if (!given || given->sigev_notify != SIGEV_THREAD || !is_live()) return call.forward();
  sigevent event = *given;
  event.sigev_notify_function = entry_for(event.sigev_notify_function);
  held.b = address_of(&event);
  return held.forward();
}

}  // namespace

GUARD_FUNCTION(timer_create, create_timer);

}  // namespace gpuvm::guard

// New threads. A fetch may need a driver's, so nothing on them must wait for one. The program's get a stack for
// faults, and are armed for dispatch.
#include <pthread.h>

#include "guard/call.h"
#include "guard/real_mask.h"
#include "memory/host_room.h"
#include "memory/lifecycle.h"
#include "os/arena.h"
#include "os/known_threads.h"
#include "os/process.h"
#include "os/thread.h"
#include "signals/own_stack.h"
#include "signals/postpone.h"
#include "signals/relay.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

struct Start {
  Word function, argument;
  bool by_driver;
  bool spares_sigsys = false;  // in the mask that it inherits
  os::SignalSet kept = 0;
};

Word begin_thread(Start* given) {
  const Start start = *given;
  os::kept_from_driver = start.kept;
  os::spares_sigsys |= start.spares_sigsys;
  if (start.by_driver) {
    os::busy.in_driver = on_driver_thread = true;
    if (!os::sandboxed) os::known_threads.insert(os::thread_id());
  } else {
    own_stack::provide();
    trapping::watch_thread_end();
    trapping::arm();
  }
  os::destroy(given);
  return reinterpret_cast<Word (*)(Word)>(start.function)(start.argument);
}

// Shadows may take the address space that the thread's stack needs.
Word forward_with_room(const Call& call) {
  if (is_own_call()) return call.forward();
  return with_host_room(
      0, [&] { return call.forward(); }, [](Word error) { return as_int(error) != 0; });
}

template <Word Call::*function, Word Call::*argument>
Word create_thread(Call& call) {
  const bool by_driver = DriverScope::active() && !in_forked_child;
  adopt_inherited_mask();
  void* block = by_driver || (runtime_in_use && own_stack::possible && !in_forked_child && !os::sandboxed &&
                              !is_own_call())
                    ? os::allocate(sizeof(Start))
                    : nullptr;
  if (!block) {
    const Word error = forward_with_room(call);
    // The first transfer may have come meanwhile, and not have found the thread.
    if (trapping::is_on() && !is_own_call()) UnseenCalls();
    return error;
  }
  auto* start = new (block) Start{call.*function, call.*argument, by_driver, os::spares_sigsys};
  call.*function = reinterpret_cast<Word>(begin_thread);
  call.*argument = address_of(start);
  // The thread inherits the mask.
  const os::SignalSet wanted = by_driver ? unrelayed_signals() : 0;
  const os::SignalSet before = wanted ? os::change_mask(SIG_BLOCK, wanted) : 0;
  start->kept = by_driver ? os::kept_from_driver | wanted : 0;
  const Word error = forward_with_room(call);
  if (wanted) os::change_mask(SIG_SETMASK, before);
  if (as_int(error) != 0) os::destroy(start);
  return error;
}

constexpr Guard create_posix_thread = create_thread<&Call::c, &Call::d>;
constexpr Guard create_c_thread = create_thread<&Call::b, &Call::c>;

}  // namespace

GUARD_FUNCTION(pthread_create, create_posix_thread);
GUARD_FUNCTION(thrd_create, create_c_thread);

}  // namespace gpuvm::guard

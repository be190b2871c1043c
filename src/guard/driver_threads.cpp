// Threads that a driver starts. A fetch may need them, so nothing on them must wait for one.
#include "guard/call.h"
#include "os/process.h"
#include "os/slots.h"
#include "signals/postpone.h"

namespace gpuvm::guard {
namespace {

template <size_t slot>
struct Start {
  static void* call(void* argument);
};
using Starts = os::Slots<Start, 32>;

template <size_t slot>
void* Start<slot>::call(void* argument) {
  const DriverScope permanently;
  return reinterpret_cast<decltype(&call)>(Starts::targets[slot].load())(argument);
}

// While gpuvm keeps a signal off the program's thread, Linux looks for another. It must find none of these.
Word create_thread(Call& call) {
  if (!DriverScope::active()) return call.forward();
  if (void* start = Starts::wrap(as_pointer(call.c))) call.c = address_of(start);
  const os::SignalSet before = os::change_mask(SIG_BLOCK, routine_signals);
  const Word error = call.forward();
  os::change_mask(SIG_SETMASK, before);
  return error;
}

}  // namespace

GUARD_FUNCTION(pthread_create, create_thread);

}  // namespace gpuvm::guard

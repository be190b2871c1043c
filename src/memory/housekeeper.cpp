#include "memory/housekeeper.h"

#include <cstdlib>

#include "memory/idle.h"
#include "os/thread.h"
#include "os/workers.h"
#include "os/world.h"

namespace gpuvm {
namespace {

void keep_house(os::Thread&) {
  constexpr timespec tick{0, 200'000'000};
  constexpr unsigned ticks_to_retire = 5;
  os::never_stop_me();
  for (unsigned ticks = 1; !os::only_own_threads_live(); ++ticks) {
    start_sweep();
    if (ticks % ticks_to_retire == 0) retire_idle_workers();
    os::sys(SYS_nanosleep, &tick, nullptr);
  }
  // As libc would have, on the last thread. The exit handlers are the program's, and take its signals.
  os::end_exemption();
  os::change_mask(SIG_SETMASK, 0);
  exit(0);
}

}  // namespace

bool start_housekeeper() {
  static constinit os::Thread thread{"gpuvm timer", keep_house};
  return os::start(thread);
}

}  // namespace gpuvm

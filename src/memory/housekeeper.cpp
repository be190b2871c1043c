#include "memory/housekeeper.h"

#include <cstdlib>

#include "memory/idle.h"
#include "memory/spare_limits.h"
#include "os/process.h"
#include "os/thread.h"
#include "os/workers.h"
#include "os/world.h"

namespace gpuvm {
namespace {

constinit std::atomic<bool> is_running = false, must_stop = false;
constinit os::Semaphore has_stopped;

// Ending the thread would take more kinds of system call than sleeping does.
[[noreturn]] void sleep_for_ever() {
  has_stopped.post();
  for (os::Semaphore never;;) never.wait();
}

void keep_house(os::Thread&) {
  constexpr uint64_t tick_ns = 200'000'000;
  constexpr unsigned ticks_to_retire = 5;
  os::never_stop_me();
  for (unsigned ticks = 1; !os::only_own_threads_live(); ++ticks) {
    if (must_stop) sleep_for_ever();
    start_sweep();
    if (ticks % ticks_to_retire == 0) retire_idle_workers();
    if (await_growth(tick_ns)) start_freeing_spare_blocks();
  }
  // As libc would have, on the last thread. The exit handlers are the program's, and take its signals.
  is_running = false;
  os::end_exemption();
  os::change_mask(SIG_SETMASK, 0);
  exit(0);
}

}  // namespace

bool start_housekeeper() {
  static constinit os::Thread thread{"gpuvm timer", keep_house};
  return is_running = os::start(thread);
}

void stop_housekeeper() {
  if (is_running && !in_forked_child && !must_stop.exchange(true)) has_stopped.wait();
}

}  // namespace gpuvm

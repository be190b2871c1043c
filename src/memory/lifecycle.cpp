#include "memory/lifecycle.h"

#include <pthread.h>

#include <cstdlib>

#include "memory/coherence.h"
#include "memory/exit.h"
#include "memory/faults.h"
#include "memory/housekeeper.h"
#include "memory/mapping_budget.h"
#include "memory/ranges_in_use.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "os/workers.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

constinit os::Mutex mutex(os::Rank::start);
constinit std::atomic<bool> started = false;

void bar_protection() {
  ++protection_bars;
  release(Range::everything());
}

void bar_for_exit() {
  ++protection_bars;
  sync_for_exit();
}

}  // namespace

bool start_runtime() {
  if (in_forked_child) return false;
  if (started) return true;
  const os::Locked locked(mutex);
  if (started) return true;
  if (!start_workers() || !start_housekeeper()) return false;
  set_up_mapping_budget();
  catch_faults();
  // Registered after the driver's handlers, these run before them.
  if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) != 0) ++protection_bars;
  settle_at_exit();
  started = true;
  --protection_bars;
  return true;
}

bool runtime_has_started() { return started; }

void settle_at_exit() {
  if (atexit(bar_for_exit) != 0) ++protection_bars;
}

void step_down(const char* reason) {
  record_step_down(reason);
  bar_protection();
}

void before_fork() { bar_protection(); }

void after_fork_in_parent() { --protection_bars; }

void after_fork_in_child() {
  ThreadRanges::keep_only_mine();
  if (!started) {
    --protection_bars;
    return;
  }
  in_forked_child = true;
  os::reset_arena();
  forget_all_arrays();
}

}  // namespace gpuvm

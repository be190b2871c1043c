#include "memory/lifecycle.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <tuple>

#include "device/transfer.h"
#include "memory/array_pins.h"
#include "memory/block_pool.h"
#include "memory/device_cache.h"
#include "memory/exit.h"
#include "memory/faults.h"
#include "memory/finished.h"
#include "memory/housekeeper.h"
#include "memory/mapping_budget.h"
#include "memory/ranges_in_use.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "os/sandbox.h"
#include "os/thread.h"
#include "os/workers.h"
#include "signals/own_stack.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"
#include "stats/call_site.h"

namespace gpuvm {
namespace {

constinit os::Mutex mutex(os::Rank::start);
constinit std::atomic<bool> started = false;
constinit std::atomic<uint64_t> next_try_ns = 0;

// Downloads that the fork does not wait for. Their bytes are undefined in the child, as in a plain run.
constinit thread_local os::Vector<Range>* unfinished_at_fork = nullptr;

void sync_for_fork(LockedArray& array) {
  // Touching a linked array is how a program waits for its kernel, and the child may do so.
  if (array->linked) std::ignore = wait_for_all(array->unfinished_writers(array->pages()));
  for (const Range pages : fetch_finished(*array)) {
    if (!unfinished_at_fork) unfinished_at_fork = os::create<os::Vector<Range>>();
    unfinished_at_fork->push_back(pages);
  }
  unpin(*array);
  if (!array->linked && array->runs.all_host()) untrack(array);
}

void bar_for_exit() {
  ++protection_bars;
  sync_for_exit();
}

bool start_once() {
  if (!start_workers() || !start_housekeeper()) return false;
  set_up_mapping_budget();
  if (level < Level::staged) catch_faults();
  // Registered after the driver's handlers, these run before them.
  if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) != 0) ++protection_bars;
  settle_at_exit();
  started = true;
  --protection_bars;
  return true;
}

bool must_catch_up() {
  return spells_caught_up != unseen_spells && level < Level::staged && os::now_ns() >= next_try_ns;
}

// Tries that fail take a fiftieth of the time at most.
void catch_up() {
  const uint64_t spells = unseen_spells, start_ns = os::now_ns();
  if (catch_up_on_calls.load()())
    spells_caught_up = spells;
  else
    next_try_ns = os::now_ns() + 50 * (os::now_ns() - start_ns);
}

}  // namespace

bool start_runtime() {
  if (in_forked_child) return false;
  if (started && !must_catch_up()) return true;
  const os::Locked locked(mutex);
  if (!started && !start_once()) return false;
  if (must_catch_up()) catch_up();
  return true;
}

bool runtime_has_started() { return started; }

UnseenCalls::UnseenCalls() {
  ++protection_bars;
  if (!started) return;
  release(Range::everything());
  retire_all_pins();
}

UnseenCalls::~UnseenCalls() {
  if (trapping::is_prepared()) ++unseen_spells;
  --protection_bars;
}

void settle_at_exit() {
  if (atexit(bar_for_exit) != 0) ++protection_bars;
}

void before_fork() {
  const int program_errno = errno;
  ++protection_bars;
  StackId place = 0;
  if (recording && any_arrays()) own_stack::run([&] { place = stack_through(&place); });
  const FetchFor cause(Need::fork, place);
  for_each_array(Range::everything(), sync_for_fork);
  // Linux would copy pinned pages for the child, and the spare blocks would be the child's for ever.
  if (started && !in_forked_child) {
    retire_all_pins();
    if (pinned_bytes || spare_block_bytes) run_on_worker(Patience::while_it_progresses, empty_pool);
  }
  errno = program_errno;
}

void after_fork_in_parent() {
  if (unfinished_at_fork) os::destroy(std::exchange(unfinished_at_fork, nullptr));
  --protection_bars;
}

void after_fork_in_child() {
  ThreadRanges::keep_only_mine();
  if (!started) {
    --protection_bars;
    return;
  }
  in_forked_child = true;
  trapping::stop();
  trapping::is_armed = false;
  if (!os::sandboxed) segv_mask::end_sparing_sigsys();
  os::reset_arena();
  forget_all_arrays();
  if (const auto* unfinished = std::exchange(unfinished_at_fork, nullptr))
    for (const Range pages : *unfinished) std::ignore = os::protect(pages, os::Protection::read_write);
}

}  // namespace gpuvm

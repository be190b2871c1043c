#include "memory/idle.h"

#include <cstdlib>

#include "memory/block_pool.h"
#include "memory/device_cache.h"
#include "memory/running_kernels.h"
#include "os/file.h"
#include "os/launcher.h"
#include "os/settings.h"
#include "os/thread.h"
#include "os/workers.h"

namespace gpuvm {
namespace {

constexpr uint64_t millisecond_ns = 1'000'000;
constexpr unsigned periods_to_free_blocks = 3, periods_to_expiry = 5, periods_to_unpin = 10;
constexpr size_t piece_bytes = 16 * MiB;  // bounds how long another thread waits for the array

constinit uint64_t period_ns = 1000 * millisecond_ns;
constinit std::atomic<bool> sweeping = false, ended = false, needs_memory = false;

// For tests, which cannot assert on counters that time changes.
[[gnu::constructor]] void read_period() {
  const char* const value = getenv("GPUVM_IDLE_MS");
  if (std::string_view text = value ? value : ""; !text.empty())
    period_ns = os::take_number(text, 10) * millisecond_ns;
}

// Since the array's last transfer was seen to be over.
uint64_t idle_ns(Array& array) {
  const uint64_t now = os::now_ns();
  if (std::exchange(array.idle.last_used, array.last_used) != array.last_used ||
      !std::ranges::all_of(array.replicas, &Replica::is_idle))
    array.idle.since_ns = now;
  return now - array.idle.since_ns;
}

Range first_result(const Array& array) {
  for (const Run run : array.runs.in(array.pages()))
    if (!(run.copies & host_copy)) return run.pages;
  return {};
}

enum class Left : uint8_t { nothing, more, a_shadow_to_free };

Left sweep_array(Range bytes, bool writes_back, bool frees) {
  Replica* expired = nullptr;
  {
    const LockedArray array(bytes, [](const Array&) { return true; });
    if (!array || array->linked || array->replicas.empty()) return Left::nothing;
    const uint64_t idle = idle_ns(*array);
    if (const Range result = first_result(*array); !result.empty()) {
      if (!writes_back || idle < period_ns) return Left::nothing;
      const Costs hosts_own = array->costs;
      const bool fetched =
          try_to_host(*array, result.clip(Range::of(result.data(), piece_bytes)), Access::read, Demand::idle);
      array->costs = hosts_own;
      return fetched ? Left::more : Left::nothing;
    }
    if (idle < periods_to_expiry * period_ns) return Left::nothing;
    if (!frees) return Left::a_shadow_to_free;
    expired = &take_replica(*array, *array->replicas.back());
  }
  free_replica(*expired);
  return Left::more;
}

// Whether any shadow is left to be freed.
bool sweep_arrays(bool writes_back, bool frees) {
  bool any_to_free = false;
  for_each_entry(Range::everything(), [&](const ArrayEntry& entry) {
    Left left = entry.linked ? Left::nothing : Left::more;
    while (!ended && left == Left::more && !entry.array->waiters)
      left = sweep_array(entry.bytes, writes_back, frees);
    any_to_free |= left == Left::a_shadow_to_free;
  });
  return any_to_free;
}

void sweep(Job&) {
  static constinit uint64_t last_ns = 0, moved_then = 0, spares_expired_ns = 0;
  const uint64_t now = os::now_ns();
  const bool bus_is_idle = own_counters().bytes_moved() - moved_then < now - last_ns;  // under 1 GB/s
  const bool spares_expire = now - spares_expired_ns >= period_ns;
  if (spares_expire) spares_expired_ns = now;
  const bool budgets_are_due = has_grown() || os::placement().local_ranks > 1;  // another may have come
  const FetchFor cause(Need::idle);
  {
    const ShadowCaches caches;
    for (Device* device : caches) {
      if (spares_expire) expire_spares(*device);
      if (budgets_are_due || device->knows_room) shrink_cache(*device, cache_budget(*device));
    }
    const bool writes_back = settings.policy == Policy::automatic && bus_is_idle;
    if (sweep_arrays(writes_back, false)) {
      await_quiet_moment();
      sweep_arrays(false, true);
    }
  }
  last_ns = os::now_ns();
  moved_then = own_counters().bytes_moved();
  sweeping = false;
}

// Apart from the sweep, which may be waiting for a kernel.
void start_host_sweep() {
  static constinit std::atomic<bool> running = false;
  static constinit Job job{[](Job&) {
    free_spare_blocks(needs_memory.exchange(false) ? 0 : periods_to_free_blocks * period_ns);
    retire_pins_unused_for(periods_to_unpin * period_ns);
    running = false;
  }};
  if ((spare_block_bytes || pinned_bytes) && !ended && !running.exchange(true)) dispatch(job);
}

}  // namespace

void start_sweep() {
  start_host_sweep();
  static constinit Job job{sweep};
  static constinit uint64_t started_ns = 0;
  if (!started_ns) started_ns = os::now_ns();
  if (!shadow_bytes || os::now_ns() - started_ns < period_ns / 8 || sweeping.exchange(true)) return;
  started_ns = os::now_ns();
  if (ended)
    sweeping = false;
  else
    dispatch(job);
}

void start_freeing_spare_blocks() {
  needs_memory = true;
  start_host_sweep();
}

void end_sweeps() { ended = true; }

void await_sweep() {
  const Hurry hurry;
  while (sweeping) os::pause_after(2);
}

}  // namespace gpuvm

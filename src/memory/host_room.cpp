#include "memory/host_room.h"

#include "os/headroom.h"
#include "os/process.h"
#include "os/thread.h"
#include "os/workers.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

// For gpuvm's threads, their stacks and arenas, and for what grows where no guard sees it.
constexpr size_t kept_address_space = 128 * MiB;
constexpr uint64_t fresh_for_ns = 100'000'000;

constinit std::atomic<size_t> in_host_memory = 0;  // of the shadows' bytes
constinit std::atomic<size_t> memory_share = 0, touched_then = 0;
constinit std::atomic<uint64_t> stale_at = 0;
constinit std::atomic<ptrdiff_t> unchecked_bytes = 0;  // that the program may allocate before the next look

size_t half_of(size_t left, size_t held, size_t kept) {
  return left == SIZE_MAX ? left : (std::max(left + held, kept) - kept) / 2;
}

size_t share_of_memory() {
  if (os::now_ns() >= stale_at || unchecked_bytes < 0) {
    touched_then = os::memory_touched();
    memory_share = half_of(os::memory_left(), in_host_memory, 0);
    unchecked_bytes = static_cast<ptrdiff_t>(memory_share / 4);
    stale_at = os::now_ns() + fresh_for_ns;
  }
  return memory_share;
}

// By a worker, as the caller may be a signal handler, or a driver that holds the lock which a fetch needs.
// An allocator that maps memory may hold such a lock too, and the guard around it has its own turn.
template <class Work>
bool shrink(Work work) {
  if (in_forked_child || os::HandlersPostponed::active() || os::busy.allocates()) return false;
  const size_t before = yieldable_bytes();
  run_on_worker(DriverScope::active() ? Patience::while_it_progresses : Patience::endless, work);
  return yieldable_bytes() < before;
}

}  // namespace

size_t host_budget(Device& device) {
  // Such a shadow could not yield: its array's pages would count again before it was freed.
  if (device.shares_host_memory && os::data_is_limited()) return 0;
  const auto less_others = [own = device.cached_bytes.load()](size_t share, size_t all) {
    return share - std::min(share, all - std::min(all, own));
  };
  const size_t budget =
      less_others(half_of(os::address_space_left(), shadow_bytes, kept_address_space), shadow_bytes);
  return device.shares_host_memory ? std::min(budget, less_others(share_of_memory(), in_host_memory)) : budget;
}

void note_cached(const Device& device, ptrdiff_t bytes) {
  if (device.serves_links) return;
  shadow_bytes += bytes;
  count_extra_memory(device.shares_host_memory ? Side::host : Side::device, bytes);
  if (device.shares_host_memory) in_host_memory += bytes;
}

bool has_grown() { return in_host_memory && os::memory_touched() > touched_then + memory_share / 4; }

// A cgroup gives no error: its limit kills when the pages are touched.
void note_allocated(size_t bytes) {
  if (in_host_memory && (unchecked_bytes -= static_cast<ptrdiff_t>(bytes)) < 0)
    shrink([] { shrink_caches.load()(Shrink::to_budget); });
  if (spare_block_bytes > spare_allowance(bytes)) shrink([bytes] { trim_spare_blocks(bytes); });
}

bool yield_host_memory() {
  return shrink([] {
    if (const auto shrink_all = shrink_caches.load()) shrink_all(Shrink::to_nothing);
    empty_pool();
  });
}

}  // namespace gpuvm

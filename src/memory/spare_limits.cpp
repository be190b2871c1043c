#include "memory/spare_limits.h"

#include "memory/heap_blocks.h"
#include "os/headroom.h"
#include "os/semaphore.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

constexpr size_t always_allowed = 80 * MiB;

constinit std::atomic<size_t> highest_peak = SIZE_MAX / 2;
constinit os::Futex is_watching = 0;

}  // namespace

size_t spare_allowance(size_t mapped_just_now) {
  const size_t now = heap_blocks.live_bytes() + mapped_just_now, peak = std::max(heap_blocks.peak_bytes(), now);
  return always_allowed + peak / 8 + (peak - now);
}

void watch_peak() {
  if (spare_block_bytes <= always_allowed) return;
  const size_t peak = os::peak_memory();
  highest_peak = peak + std::max(peak / 16, 32 * MiB);
  if (!is_watching.exchange(1)) os::wake(is_watching);
}

void expect_growth(size_t bytes) { highest_peak += bytes; }

bool await_growth(uint64_t ns) {
  constexpr uint64_t between_looks_ns = 20'000'000;
  for (uint64_t now = os::now_ns(), end = now + ns; now < end; now = os::now_ns()) {
    is_watching = 0;
    const bool watches = spare_block_bytes > always_allowed;
    is_watching |= watches;
    if (watches && os::peak_memory() > highest_peak) return highest_peak = SIZE_MAX / 2, true;
    const timespec pause{0, static_cast<long>(watches ? between_looks_ns : end - now)};
    os::sleep_while(is_watching, watches, &pause);
  }
  return false;
}

}  // namespace gpuvm

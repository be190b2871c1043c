#include "stats/counters.h"

#include <cstring>

#include "os/pages.h"
#include "os/shared_memory.h"
#include "stats/site_scope.h"

namespace gpuvm {
namespace {

constinit Counters own;
constinit std::atomic<Counters*> shared;

template <class Change>
void record(Change change) {
  change(own);
  if (Counters* counters = shared.load(std::memory_order_acquire)) change(*counters);
}

}  // namespace

const Counters& own_counters() { return own; }

bool share_counters(const char* path) {
  auto* counters = static_cast<Counters*>(os::map_shared(path, sizeof(Counters)));
  if (!counters) return false;
  if (counters->format != Counters::current_format) {
    os::unmap(Range::of(counters, sizeof(Counters)));
    return false;
  }
  ++counters->processes_entered;
  shared = counters;
  open_recording();
  return true;
}

void count(Counter counter, uint64_t amount) {
  record([&](Counters& counters) { counters.values[static_cast<size_t>(counter)] += amount; });
  if (recording) SiteScope::charge(counter, amount);
}

void count(Bypass reason, uint64_t bytes) {
  record([&](Counters& counters) { counters.bypassed_bytes[static_cast<size_t>(reason)] += bytes; });
  if (recording) SiteScope::charge(reason, bytes);
}

void count(Need need, uint64_t fetched_bytes) {
  record([&](Counters& counters) { counters.fetched_bytes[static_cast<size_t>(need)] += fetched_bytes; });
  if (recording) SiteScope::charge(need, fetched_bytes);
}

void count_extra_memory(Side side, ptrdiff_t bytes) {
  static constinit decltype(Counters::peak_extra_bytes) held{};
  const uint64_t now = held[static_cast<size_t>(side)] += bytes;
  record([&](Counters& counters) {
    std::atomic<uint64_t>& peak = counters.peak_extra_bytes[static_cast<size_t>(side)];
    for (uint64_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) continue;
  });
}

bool record_step_down(const char* reason) {
  Counters* const counters = shared;
  if (!counters) return true;
  auto& text = counters->step_down_reason;
  if (counters->stepped_down.exchange(true)) return strncmp(text.data(), reason, text.size() - 1) != 0;
  memcpy(text.data(), reason, strnlen(reason, text.size() - 1));
  return true;
}

}  // namespace gpuvm

#include "cli/report/estimate.h"

#include <algorithm>
#include <cstring>

#include "os/pages.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

double real(uint64_t number) { return static_cast<double>(number); }

template <class Work>
double seconds_of(Work work) {
  const uint64_t start = os::now_ns();
  work();
  return real(os::now_ns() - start) / 1e9;
}

Speeds measure_speeds() {
  // The call and the bus are those of a common card. So are the others, if there is no memory to try them.
  Speeds speeds{.call = 15e-6, .byte = 1 / 8e9, .fresh_byte = 1 / 2e9, .pinned_byte = 1 / 25e9};
  constexpr size_t size = 16 * MiB;
  auto* const memory = static_cast<char*>(os::map(2 * size));
  if (!memory) return speeds;
  const auto copy = [&] { memcpy(memory + size, memory, size); };
  memset(memory, 1, size);
  const double into_fresh = seconds_of(copy), again = std::min(seconds_of(copy), seconds_of(copy));
  os::unmap(Range::of(memory, 2 * size));
  speeds.byte = again / size;
  speeds.fresh_byte = std::max(0.0, into_fresh - again) / size;
  return speeds;
}

}  // namespace

const Speeds& Speeds::of_this_machine() {
  static const Speeds speeds = measure_speeds();
  return speeds;
}

void Estimate::add(const Estimate& other) {
  in_this_run += other.in_this_run;
  in_plain_run += other.in_plain_run;
  saved_by_change += other.saved_by_change;
}

Estimate estimate_time(const Figures& site, const Verdict& verdict, const Speeds& speeds,
                       bool device_shares_host_memory) {
  const uint64_t calls = site.calls + site.maps, untouched = excess(total(site.bypassed), site.direct);
  const auto own_pinned = site.bypassed.find(Bypass::own_pinned);
  const double pinned =
      share_of(site.pinned + (own_pinned == site.bypassed.end() ? 0 : own_pinned->second), site.moved);
  const double fresh = share_of(site.into_fresh_pages, site.requested());
  const double moved_byte =
      pinned * speeds.pinned_byte + (1 - pinned) * (speeds.byte + fresh * speeds.fresh_byte);

  // A call that may have waited for a kernel counts for no more than its bytes would take.
  const uint64_t moved_in_calls = excess(site.moved, total(site.fetched) + site.in_background);
  const double calls_alone = real(calls) * speeds.call + real(moved_in_calls) * moved_byte +
                             (device_shares_host_memory ? real(site.device_copied) * speeds.byte
                                                        : real(site.mapped) * speeds.pinned_byte);
  const double behind_kernels = std::min(real(site.nanoseconds_behind_kernels) / 1e9,
                                         calls_alone * share_of(site.calls_behind_kernels, calls));
  const uint64_t measured = excess(site.held_up_nanoseconds, site.wait_nanoseconds);

  Estimate estimate;
  estimate.in_this_run = real(measured) / 1e9 + behind_kernels + real(site.in_background) * moved_byte;
  // What the driver did as it came takes as long either way.
  const double same = site.requested() ? share_of(untouched, site.requested()) : 1;
  const double by_driver =
      real(calls) * speeds.call + real(site.requested()) * (speeds.byte + fresh * speeds.fresh_byte);
  estimate.in_plain_run = same * estimate.in_this_run + (1 - same) * by_driver;
  estimate.saved_by_change = verdict.waste * estimate.in_plain_run;
  return estimate;
}

}  // namespace gpuvm::cli

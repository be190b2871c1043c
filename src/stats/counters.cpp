#include "stats/counters.h"

#include <cstring>

#include "os/message.h"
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

const char* describe(Bypass reason) {
  switch (reason) {
    case Bypass::policy_off: return "the policy is off";
    case Bypass::small: return "too small to gain";
    case Bypass::does_not_pay: return "deferring did not pay";
    case Bypass::untracked_memory: return "pinned memory, or not private heap, mapped or static memory";
    case Bypass::memory_in_use: return "another call was using the memory";
    case Bypass::user_event: return "a callback or host function was due, or a user event was unset";
    case Bypass::no_device_memory: return "no room on the device";
    case Bypass::too_many_mappings: return "too many memory mappings";
    case Bypass::irregular_call: return "a call that only the driver can answer, or a graph capture";
    case Bypass::stepped_down:
    case Bypass::count: break;
  }
  return "gpuvm had stopped protecting memory";
}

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

bool record_step_down(const char* reason) {
  Counters* const counters = shared;
  if (!counters) return true;
  auto& text = counters->step_down_reason;
  if (counters->stepped_down.exchange(true)) return strncmp(text.data(), reason, text.size() - 1) != 0;
  memcpy(text.data(), reason, strnlen(reason, text.size() - 1));
  return true;
}

void print_summary(const Counters& counters) {
  using os::Bytes;
  os::say(Bytes{counters.bytes_requested()}, " asked for, ", Bytes{counters.bytes_moved()}, " moved, ",
          counters[Counter::faults], " faults");
  if (const uint64_t pinned = counters[Counter::pinned_moved])
    os::say(Bytes{pinned}, " moved through pinned pages");
  for (size_t index = 0; index < counters.bypassed_bytes.size(); ++index) {
    const auto reason = static_cast<Bypass>(index);
    // A reason is worth a line if it covers a hundredth of the bytes.
    if (counters[reason] > counters.bytes_requested() / 100)
      os::say(Bytes{counters[reason]}, " passed through: ", describe(reason));
  }
}

}  // namespace gpuvm

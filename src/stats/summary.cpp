#include "stats/summary.h"

#include "os/message.h"
#include "os/settings.h"

namespace gpuvm {
namespace {

using os::Bytes;

// Rounded down, so that 100% means all.
os::Text percent(uint64_t part, uint64_t whole) {
  const auto tenths = static_cast<int64_t>(1000.0L * part / whole);
  return os::Text(tenths / 10, ".", tenths % 10, "%");
}

}  // namespace

const char* why_no_transfers(const Counters& counters) {
  if (counters[Counter::maps]) return "the program maps its buffers, and copies none";
  if (counters[Counter::kernels]) return "the program ran kernels, but made no transfers";
  if (counters[Counter::contexts]) return "the program opened a GPU, but ran no kernel and made no transfers";
  return "the program never used a GPU";
}

const char* remark_on_excess(const Counters& counters) {
  if (counters.bytes_moved() <= counters.bytes_requested()) return nullptr;
  return "more was moved than asked for: gpuvm moves whole pages, and in a linked program also prefetches and "
         "what began on the device";
}

const char* remark_on_shared_memory(const Counters& counters) {
  if (!counters[Counter::shared_memory_devices] || settings.policy != Policy::automatic ||
      counters.bytes_moved() <= counters.bytes_requested() / 2)
    return nullptr;
  return "this device shares the host's memory, so deferring a copy costs about as much as making it and "
         "policy auto defers few; --policy lazy shows the waste";
}

void print_summary(const Counters& counters) {
  const uint64_t asked = counters.bytes_requested(), moved = counters.bytes_moved();
  const bool any = asked || moved;
  os::say(Bytes{asked}, " asked for, ", Bytes{moved}, " moved, ", counters[Counter::faults], " faults",
          any ? "" : "; ", any ? "" : why_no_transfers(counters));
  if (const uint64_t mapped = counters[Counter::mapped])
    os::say(Bytes{mapped}, " mapped by the program, and left to the driver");
  if (!any) return;
  os::say(percent(asked - std::min(asked, moved), std::max(asked, moved)).c_str(),
          " of the bytes did not have to move; peak extra memory: ", Bytes{counters[Side::host]},
          " on the host, ", Bytes{counters[Side::device]}, " on the device");
  if (const uint64_t pinned = counters[Counter::pinned_moved])
    os::say(Bytes{pinned}, " moved through pinned pages");
  // A reason is worth a line if it covers a hundredth of the bytes.
  for (size_t index = 0; index < counters.bypassed_bytes.size(); ++index)
    if (const auto reason = static_cast<Bypass>(index); counters[reason] > asked / 100)
      os::say(Bytes{counters[reason]}, " passed through: ", describe(reason));
  for (size_t index = 0; index < counters.fetched_bytes.size(); ++index)
    if (const auto need = static_cast<Need>(index); ends_protection(need) && counters[need] > asked / 100)
      os::say(Bytes{counters[need]}, " fetched early, because of ", describe(need));
  for (const char* remark : {remark_on_excess(counters), remark_on_shared_memory(counters)})
    if (remark) os::say(remark);
}

}  // namespace gpuvm

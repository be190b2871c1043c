#include "cli/caveats.h"

#include <fmt/core.h>

#include "cli/messages.h"
#include "cli/report/verdict.h"
#include "os/settings.h"
#include "stats/summary.h"

namespace gpuvm::cli {
namespace {

// Nothing unless they are most of the bytes.
void add_passed_through(const Counters& counters, Words& lines) {
  const BytesBy<Bypass> passed = bytes_by<Bypass>(counters.bypassed_bytes);
  const uint64_t all = total(passed);
  if (all <= counters.bytes_requested() / 2) return;
  lines.emplace_back("NOTE: most bytes passed through, so the figures do not show whether they were needed:");
  for (const auto& [reason, bytes] : passed)
    if (bytes > all / 20) lines.push_back(fmt::format("  {}: {}", format_bytes(bytes), describe(reason)));
  if (settings.policy == Policy::automatic && !counters.stepped_down)
    lines.emplace_back("--policy lazy defers every transfer that it can, and may show more waste.");
}

}  // namespace

Words caveats_of(const Preload& preload) {
  if (!preload.entered()) return {"NOTE: both sides ran without gpuvm: " + preload.why_absent() + "."};
  const Counters& counters = preload.counters();
  Words lines;
  if (counters.stepped_down)
    lines = {fmt::format("NOTE: gpuvm stepped down and stopped protecting memory: {}.",
                         counters.step_down_reason.data()),
             "It removed no copy after that, so the figures do not show how many are needless."};
  add_passed_through(counters, lines);
  for (const auto& [need, bytes] : early_part(bytes_by<Need>(counters.fetched_bytes)))
    if (bytes > counters.bytes_requested() / 10)
      lines.push_back(fmt::format("NOTE: {} was fetched early, because of {}, and may not have been needed.",
                                  format_bytes(bytes), describe(need)));
  if (lines.empty() && counters.bytes_requested() == 0)
    lines.push_back(fmt::format("NOTE: gpuvm saw no copies: {}.", why_no_transfers(counters)));
  return lines;
}

}  // namespace gpuvm::cli

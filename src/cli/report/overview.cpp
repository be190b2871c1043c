#include "cli/report/overview.h"

#include <fmt/core.h>

#include <cmath>

#include "cli/messages.h"
#include "stats/summary.h"

namespace gpuvm::cli {
namespace {

std::string sentence(std::string words) {
  words[0] = static_cast<char>(toupper(words[0]));
  return words + ".";
}

std::string duration(double seconds) {
  if (seconds >= 0.1) return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 2 : 1);
  return fmt::format("{:.{}f} ms", seconds * 1e3, seconds < 0.01 ? 1 : 0);
}

std::string about(double share) {
  return share < 0.01 ? "under 1%" : fmt::format("about {:.0f}%", share * 100);
}

bool has_transfers(const Counters& counters) { return counters.bytes_requested() || counters.bytes_moved(); }

}  // namespace

double share_of_run(double seconds, double run_seconds) {
  return seconds <= 0 ? 0 : seconds / std::max(seconds, run_seconds);
}

std::string headline(const FinishedRun& run, const Estimate& all) {
  if (run.counters.processes_entered == 0)
    return "The program ran without gpuvm: it never loaded the preload library.";
  if (!has_transfers(run.counters)) return sentence(why_no_transfers(run.counters));
  return fmt::format("Transfers took {} of this run's {}.",
                     about(share_of_run(all.in_this_run, run.outcome.seconds)), duration(run.outcome.seconds));
}

std::string words_of_estimate(const FinishedRun& run, const Estimate& all) {
  if (!has_transfers(run.counters)) return "";
  const double saved = all.saved_by_gpuvm();
  const double plain_run = std::max(run.outcome.seconds + saved, all.in_plain_run);
  std::string words = fmt::format("Estimate: without gpuvm they would take {}, {} of the run, so gpuvm ",
                                  duration(all.in_plain_run), about(share_of_run(all.in_plain_run, plain_run)));
  words += std::abs(saved) < plain_run / 100
               ? "changes little."
               : (saved > 0 ? "saves " : "costs ") + duration(std::abs(saved)) + ".";
  if (all.saved_by_change > 0)
    words += " Removing the needless ones from the program would save " + duration(all.saved_by_change) + ".";
  if (run.counters[Bypass::own_pinned] > run.counters.bytes_requested() / 4)
    words +=
        " This leaves out the program's copying to and from its pinned memory, which gpuvm may speed up too.";
  return words;
}

std::vector<std::string> notes_on(const FinishedRun& run) {
  const Counters& counters = run.counters;
  std::vector<std::string> notes;
  if (const char* reason = counters.step_down_reason.data(); *reason)
    notes.push_back(fmt::format("gpuvm stopped protecting memory: {}.", reason));
  for (const char* remark : {remark_on_shared_memory(counters), remark_on_excess(counters)})
    if (remark) notes.push_back(sentence(remark));
  for (const auto& [reason, bytes] : bytes_by<Bypass>(counters.bypassed_bytes))
    notes.push_back(fmt::format("{} passed through: {}.", format_bytes(bytes), describe(reason)));
  for (const auto& [need, bytes] : early_part(bytes_by<Need>(counters.fetched_bytes)))
    notes.push_back(fmt::format("{} fetched early, because of {}.", format_bytes(bytes), describe(need)));
  if (const uint64_t bytes = counters[Counter::mapped])
    notes.push_back(format_bytes(bytes) + " mapped by the program, and left to the driver.");
  return notes;
}

}  // namespace gpuvm::cli

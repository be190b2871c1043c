// The file that --trace writes.
#include <fmt/core.h>

#include "cli/json.h"
#include "cli/report/report.h"
#include "cli/report/sites.h"

namespace gpuvm::cli {
namespace {

// What the trace shows for a site, as JSON strings.
struct Label {
  std::string call = R"("transfer")", location = R"("")";
};

std::string microseconds(uint64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

// The Chrome trace format: one complete event for each call, fault and fetch, with times in microseconds.
void write_trace(const FinishedRun& run, Symbols& symbols, const Sink& write) {
  std::map<SiteId, Label> labels;
  for (const Site& site : find_sites(run, symbols))
    for (const SiteId id : site.ids)
      if (!site.call.empty()) labels[id] = {safe_dump(site.call), safe_dump(site.place.describe())};

  write(trace_start);
  const char* separator = "\n";
  const uint64_t dropped = read_events(run.recording, [&](const RecordedEvent& event) {
    const Label& label = labels[event.site];
    const char* category = event.work == Work::call    ? "transfer"
                           : event.work == Work::fault ? "fault"
                                                       : "fetch";
    write(fmt::format(R"({}{{"name":{},"cat":"{}","ph":"X","pid":{},"tid":{},"ts":{},"dur":{},)"
                      R"("args":{{"site":{},"bytes_requested":{},"bytes_moved":{}}}}})",
                      std::exchange(separator, ",\n"),
                      event.work == Work::call ? label.call : safe_dump(category), category, event.process,
                      event.thread, microseconds(event.begin), microseconds(event.duration), label.location,
                      event.requested, event.moved));
  });
  write("\n],\"otherData\":" + safe_dump({{"command", run.command}, {"events_left_out", dropped}}) + "}\n");
}

}  // namespace gpuvm::cli

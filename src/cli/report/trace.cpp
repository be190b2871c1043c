// The Chrome trace format: one complete event for each call, fault and fetch, with times in microseconds.
#include <fmt/core.h>

#include "cli/json.h"
#include "cli/report/own_place.h"
#include "cli/report/report.h"

namespace gpuvm::cli {
namespace {

// Both as JSON strings.
struct Label {
  std::string call = R"("transfer")", location = R"("")";
};

std::string microseconds(uint64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

void write_trace(const FinishedRun& run, Symbols& symbols, const std::function<void(std::string_view)>& write) {
  std::map<SiteId, Label> labels;
  for (const auto& [id, site] : read_sites(run.recording))
    if (!site.call.empty())
      labels[id] = {safe_dump(site.call), safe_dump(user_location(symbols.resolve(site.stack)).describe())};

  write(R"({"displayTimeUnit":"ms","traceEvents":[)");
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

#include "cli/report/report.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/descriptor.h"
#include "cli/json.h"
#include "cli/report/ownership.h"
#include "cli/report/verdict.h"
#include "os/settings.h"
#include "page.h"

namespace gpuvm::cli {
namespace {

constexpr int report_version = 1;
constexpr std::string_view trace_start = R"({"displayTimeUnit":"ms","traceEvents":[)";

double seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json location_json(const Location& location) {
  return {{"function", or_null(location.function)},
          {"file", or_null(location.file)},
          {"line", location.line ? Json(location.line) : Json()},
          {"module", or_null(location.module)},
          {"address", location.address ? Json(location.address) : Json()}};
}

Json reasons_json(const std::map<Bypass, uint64_t>& bypassed) {
  Json reasons = Json::array();
  for (const auto& [reason, bytes] : bypassed)
    if (bytes) reasons.push_back({{"reason", describe(reason)}, {"bytes", bytes}});
  return reasons;
}

Json site_json(const std::string& call, const std::vector<Location>& stack, const Figures& figures) {
  const Verdict verdict = judge(figures);
  Json site = location_json(user_location(stack));
  site.update({{"call", or_null(call)},
               {"calls", figures.calls},
               {"bytes_requested", figures.requested()},
               {"bytes_moved", figures.moved},
               {"seconds", seconds(figures.call_nanoseconds + figures.fault_nanoseconds)},
               {"fault_seconds", seconds(figures.fault_nanoseconds)},
               {"faults", figures.faults},
               {"verdict", verdict.words},
               {"explanation", verdict.explanation},
               {"passed_through", reasons_json(figures.bypassed)},
               {"stack", Json::array()}});
  for (const Location& location : stack) site["stack"].push_back(location_json(location));
  return site;
}

Json sites_json(const Recording& recording, Symbols& symbols) {
  // An unrolled loop has many addresses for one line.
  std::map<std::pair<std::string, std::vector<Location>>, Figures> merged;
  for (const auto& [id, site] : read_sites(recording))
    merged[{site.call, from_entry_point(symbols.resolve(site.stack))}].add(site.figures);
  Json sites = Json::array();
  for (const auto& [key, figures] : merged) sites.push_back(site_json(key.first, key.second, figures));
  std::stable_sort(sites.begin(), sites.end(), [](const Json& one, const Json& other) {
    return one["bytes_requested"] > other["bytes_requested"];
  });
  return sites;
}

Json totals_json(const Counters& counters) {
  std::map<Bypass, uint64_t> bypassed;
  for (size_t index = 0; index < counters.bypassed_bytes.size(); ++index)
    bypassed[static_cast<Bypass>(index)] = counters.bypassed_bytes[index];
  return {{"bytes_requested", counters.bytes_requested()},
          {"bytes_moved", counters.bytes_moved()},
          {"upload_bytes_requested", counters[Counter::upload_requested]},
          {"upload_bytes_moved", counters[Counter::uploaded]},
          {"download_bytes_requested", counters[Counter::download_requested]},
          {"download_bytes_moved", counters[Counter::downloaded]},
          {"pinned_bytes_moved", counters[Counter::pinned_moved]},
          {"device_copy_bytes", counters[Counter::device_copied]},
          {"calls", counters[Counter::transfers]},
          {"deferred_calls", counters[Counter::deferred]},
          {"faults", counters[Counter::faults]},
          {"evictions", counters[Counter::evictions]},
          {"passed_through", reasons_json(bypassed)}};
}

// What the trace shows for a site, as JSON strings.
struct Label {
  std::string call = R"("transfer")", location = R"("")";
};

std::string microseconds(uint64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

std::string json_report(const FinishedRun& run, Symbols& symbols) {
  constexpr const char* policies[] = {"auto", "lazy", "off"};
  const Ending& ending = run.outcome.ending;
  const Timeline timeline = read_timeline(run.recording, run.nanoseconds);
  const Json report{{"version", report_version},
                    {"gpuvm_version", GPUVM_VERSION},
                    {"command", run.command},
                    {"policy", policies[static_cast<int>(settings.policy.load())]},
                    {"ending", run.still_running ? "still running" : ending.describe()},
                    {"exit_status", ending.signal || run.still_running ? Json() : Json(ending.exit_status)},
                    {"signal", ending.signal ? Json(ending.signal) : Json()},
                    {"seconds", run.outcome.seconds},
                    {"preloaded", run.counters.processes_entered != 0},
                    {"stopped_protecting", or_null(run.counters.step_down_reason.data())},
                    {"totals", totals_json(run.counters)},
                    {"sites", sites_json(run.recording, symbols)},
                    {"timeline",
                     {{"slice_seconds", seconds(timeline.slice_nanoseconds)},
                      {"bytes_requested", timeline.requested},
                      {"bytes_moved", timeline.moved},
                      {"faults", timeline.faults}}}};
  return safe_dump(report, 2) + "\n";
}

std::string html_report(const std::string& json) {
  constexpr std::string_view mark = "%REPORT%";
  std::string page = page_template;
  return page.replace(page.find(mark), mark.size(), json);
}

// The Chrome trace format: one complete event for each call, fault and fetch, with times in microseconds.
void write_trace(const FinishedRun& run, Symbols& symbols, const Sink& write) {
  std::map<SiteId, Label> labels;
  for (const auto& [id, site] : read_sites(run.recording))
    if (!site.call.empty())
      labels[id] = {safe_dump(site.call),
                    safe_dump(user_location(from_entry_point(symbols.resolve(site.stack))).describe())};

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

bool is_report_or_trace(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const off_t size = file.is_open() ? lseek(file.number(), 0, SEEK_END) : 0;
  if (size <= 0) return false;
  const auto has = [](const std::string& text, const char* mark) { return text.find(mark) != text.npos; };
  const std::string head = file.read_at(0).substr(0, 512);
  // Other tools' traces may start in the same way.
  if (head.starts_with(trace_start))
    return has(file.read_at(std::max<off_t>(0, size - 64)), "\"events_left_out\":");
  if (head.starts_with("<!DOCTYPE html>")) return has(head, "<title>gpuvm report</title>");
  return head.starts_with("{\n  \"version\": ") && has(head, ",\n  \"gpuvm_version\": ");
}

}  // namespace gpuvm::cli

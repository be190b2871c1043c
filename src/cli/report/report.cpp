#include "cli/report/report.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/descriptor.h"
#include "cli/json.h"
#include "cli/report/overview.h"
#include "os/settings.h"
#include "page.h"

namespace gpuvm::cli {
namespace {

constexpr int report_version = 1;

double seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json location_json(const Location& location) {
  return {{"function", or_null(location.function)},
          {"file", or_null(location.file)},
          {"line", location.line ? Json(location.line) : Json()},
          {"module", or_null(location.module)},
          {"address", location.address ? Json(location.address) : Json()}};
}

Json locations_json(const std::vector<Location>& locations) {
  Json list = Json::array();
  for (const Location& location : locations) list.push_back(location_json(location));
  return list;
}

template <class Reason>
Json reasons_json(const BytesBy<Reason>& bytes_by_reason) {
  Json reasons = Json::array();
  for (const auto& [reason, bytes] : bytes_by_reason)
    reasons.push_back({{"reason", describe(reason)}, {"bytes", bytes}});
  return reasons;
}

Json first_touch_json(const Site& site) {
  if (site.first_touch_stack.empty()) return nullptr;
  Json touch = location_json(site.first_touch);
  touch["access"] = site.first_touch_writes ? "write" : "read";
  touch["stack"] = locations_json(site.first_touch_stack);
  return touch;
}

Json site_json(const Site& site, const Estimate& estimate) {
  const Figures& figures = site.figures;
  Json json = location_json(site.place);
  json.update(
      {{"call", or_null(site.call)},
       {"called_from", locations_json(site.called_from)},
       {"through", locations_json(site.through)},
       {"first_touch", first_touch_json(site)},
       {"protection_ended_at", site.protection_ended_at ? location_json(*site.protection_ended_at) : Json()},
       {"on_other_thread", site.place.is_other_threads},
       {"calls", figures.calls},
       {"bytes_requested", figures.requested()},
       {"bytes_moved", figures.moved},
       {"maps", figures.maps},
       {"bytes_mapped", figures.mapped},
       {"seconds", seconds(figures.call_nanoseconds + figures.fault_nanoseconds)},
       {"fault_seconds", seconds(figures.fault_nanoseconds)},
       {"transfer_seconds", estimate.in_this_run},
       {"estimated_plain_seconds", estimate.in_plain_run},
       {"estimated_seconds_saved_by_gpuvm", estimate.saved_by_gpuvm()},
       {"estimated_seconds_saved_by_change", estimate.saved_by_change},
       {"faults", figures.faults},
       {"verdict", site.verdict.words},
       {"explanation", site.verdict.explanation},
       {"advice", site.verdict.advice},
       {"passed_through", reasons_json(figures.bypassed)},
       {"fetched_early", reasons_json(early_part(figures.fetched))},
       {"stack", locations_json(site.stack)}});
  return json;
}

Json totals_json(const Counters& counters, const Estimate& estimate, double run_seconds) {
  return {{"transfer_seconds", estimate.in_this_run},
          {"transfer_share", share_of_run(estimate.in_this_run, run_seconds)},
          {"estimated_plain_seconds", estimate.in_plain_run},
          {"estimated_seconds_saved_by_gpuvm", estimate.saved_by_gpuvm()},
          {"estimated_seconds_saved_by_change", estimate.saved_by_change},
          {"bytes_requested", counters.bytes_requested()},
          {"bytes_moved", counters.bytes_moved()},
          {"upload_bytes_requested", counters[Counter::upload_requested]},
          {"upload_bytes_moved", counters[Counter::uploaded]},
          {"download_bytes_requested", counters[Counter::download_requested]},
          {"download_bytes_moved", counters[Counter::downloaded]},
          {"pinned_bytes_moved", counters[Counter::pinned_moved]},
          {"device_copy_bytes", counters[Counter::device_copied]},
          {"calls", counters[Counter::transfers]},
          {"deferred_calls", counters[Counter::deferred]},
          {"maps", counters[Counter::maps]},
          {"bytes_mapped", counters[Counter::mapped]},
          {"contexts", counters[Counter::contexts]},
          {"kernels", counters[Counter::kernels]},
          {"faults", counters[Counter::faults]},
          {"evictions", counters[Counter::evictions]},
          {"peak_extra_host_bytes", counters[Side::host]},
          {"peak_extra_device_bytes", counters[Side::device]},
          {"passed_through", reasons_json(bytes_by<Bypass>(counters.bypassed_bytes))},
          {"fetched_early", reasons_json(early_part(bytes_by<Need>(counters.fetched_bytes)))}};
}

}  // namespace

std::string json_report(const FinishedRun& run, Symbols& symbols) {
  constexpr const char* policies[] = {"auto", "lazy", "off"};
  const Ending& ending = run.outcome.ending;
  const Timeline timeline = read_timeline(run.recording, run.nanoseconds);
  Json sites = Json::array();
  Estimate all;
  for (const Site& site : find_sites(run, symbols)) {
    const Estimate estimate = estimate_time(site.figures, site.verdict, Speeds::of_this_machine(),
                                            run.counters[Counter::shared_memory_devices]);
    sites.push_back(site_json(site, estimate));
    all.add(estimate);
  }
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
                    {"headline", headline(run, all)},
                    {"estimate", or_null(words_of_estimate(run, all))},
                    {"notes", notes_on(run)},
                    {"totals", totals_json(run.counters, all, run.outcome.seconds)},
                    {"sites", sites},
                    {"timeline",
                     {{"slice_seconds", seconds(timeline.slice_nanoseconds)},
                      {"bytes_requested", timeline.requested},
                      {"bytes_moved", timeline.moved},
                      {"faults", timeline.faults}}}};
  return safe_dump(report, 2) + "\n";
}

std::vector<std::string> lines_on_time(const std::string& json) {
  const Json report = Json::parse(json);
  if (report.at("estimate").is_null()) return {};
  return {report.at("headline"), report.at("estimate")};
}

std::string html_report(const std::string& json) {
  constexpr std::string_view mark = "%REPORT%";
  std::string page = page_template;
  return page.replace(page.find(mark), mark.size(), json);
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

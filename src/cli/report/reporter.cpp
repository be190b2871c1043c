#include "cli/report/reporter.h"

#include <algorithm>
#include <filesystem>

#include "cli/report/report.h"
#include "cli/text.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

bool names_a_page(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char letter) { return tolower(letter); });
  if (extension != ".json" && extension != ".html" && extension != ".htm")
    throw Failure(bad_usage, "--report needs a file name that ends in .json or .html, not '" + path + "'");
  return extension != ".json";
}

bool try_writing(std::optional<OutputFile>& file, const std::function<void(const OutputFile::Sink&)>& produce) {
  try {
    if (file) file->write(produce);
    return true;
  } catch (const Failure& failure) {
    tell(failure.what());
    return false;
  }
}

}  // namespace

Reporter::Reporter(const Arguments& arguments) {
  if (arguments.report) {
    as_page_ = names_a_page(*arguments.report);
    report_.emplace(*arguments.report);
  }
  if (arguments.trace) trace_.emplace(*arguments.trace);
  if (report_ && trace_ && report_->path() == trace_->path())
    throw Failure(bad_usage, "--report and --trace name the same file");
  if (!report_ && !trace_) return;
  Recording& recording = *recording_.emplace();
  recording.wants_events = trace_.has_value();
  recording.start = os::now_ns();
}

void Reporter::add_variable(Variables& variables) const {
  if (recording_) variables[Recording::variable] = recording_->path();
}

bool Reporter::write(const Words& command, const Outcome& outcome, const Counters& counters) {
  if (!recording_) return true;
  const Recording& recording = **recording_;
  const FinishedRun run{command, outcome, counters, recording, os::now_ns() - recording.start};
  Symbols symbols;
  const bool reported = try_writing(report_, [&](const OutputFile::Sink& sink) {
    const std::string json = json_report(run, symbols);
    sink(as_page_ ? html_report(json) : json);
  });
  const bool traced =
      try_writing(trace_, [&](const OutputFile::Sink& sink) { write_trace(run, symbols, sink); });
  if (trace_ && recording.event_count > recording.events.size())
    tell("the trace holds only the first " + std::to_string(recording.events.size()) + " events");
  return reported && traced;
}

}  // namespace gpuvm::cli

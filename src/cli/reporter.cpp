#include "cli/reporter.h"

#include <algorithm>

#include "cli/messages.h"
#include "os/launcher.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

bool is_html(const std::string& path) {
  std::string extension = fs::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char letter) { return tolower(letter); });
  if (extension != ".json" && extension != ".html" && extension != ".htm")
    throw Failure(bad_usage, "--report needs a file name that ends in .json or .html, not '" + path + "'");
  return extension != ".json";
}

// Each rank has its own file, such as r.1.json. A stream takes all that it is given.
std::string for_this_rank(const std::string& given) {
  const std::optional<unsigned> rank = os::placement().rank;
  std::error_code unknown;
  const fs::file_status status = fs::status(given, unknown);
  const bool names_descriptor =
      given.starts_with("/dev/std") || given.starts_with("/dev/fd/") || given.starts_with("/proc/self/fd/");
  fs::path path = given;
  if (!rank || names_descriptor || !path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status)))
    return given;
  return path.replace_extension("." + std::to_string(*rank) + path.extension().string());
}

}  // namespace

Reporter::Reporter(const Arguments& arguments)
    : program_(arguments.program), is_wanted_(arguments.record || arguments.report || arguments.trace) {
  if (arguments.report) {
    as_html_ = is_html(*arguments.report);
    report_.emplace(for_this_rank(*arguments.report), program_);
  }
  if (arguments.trace) trace_.emplace(for_this_rank(*arguments.trace), program_);
  if (report_ && trace_ && report_->is_same_as(*trace_))
    throw Failure(bad_usage, "--report and --trace name the same file");
}

void Reporter::start_recording(Variables& variables) {
  if (!is_wanted_) return;
  RecordedCommand& command = *command_.emplace();
  command.policy = settings.policy;
  command.store(program_);
  variables[RecordedCommand::variable] = command_->name();

  Recording& recording = *recording_.emplace();
  recording.wants_events = trace_.has_value();
  recording.start = os::now_ns();
  variables[Recording::variable] = recording_->name();
}

bool Reporter::try_writing(const char* kind, const OutputFile& file, const FinishedRun& run,
                           const std::function<void(const Sink&)>& produce) {
  try {
    if (run.outcome.ending != Ending{} && run.counters.bytes_requested() == 0 && file.holds_earlier_output()) {
      tell("the program failed before its first transfer, so the earlier " + file.path() + " stays");
      return true;
    }
    file.write(produce);
    if (!file.is_stream()) closing_lines_.push_back(kind + (" written to " + file.path()));
    return true;
  } catch (const Failure& failure) {
    tell(failure.what());
    return false;
  }
}

bool Reporter::write(const Outcome& outcome, const Counters& counters) {
  if (!recording_) return true;
  const Recording& recording = **recording_;
  const FinishedRun run{program_, outcome, counters, recording, os::now_ns() - recording.start};
  Symbols symbols;
  const auto report = [&](const Sink& sink) {
    const std::string json = json_report(run, symbols);
    for (const std::string& line : lines_on_time(json)) closing_lines_.push_back(line);
    sink(as_html_ ? html_report(json) : json);
  };
  const auto trace = [&](const Sink& sink) { write_trace(run, symbols, sink); };
  const bool reported = !report_ || try_writing("report", *report_, run, report);
  const bool traced = !trace_ || try_writing("trace", *trace_, run, trace);
  if (trace_ && recording.event_count > recording.events.size())
    tell("the trace holds only the first " + std::to_string(recording.events.size()) + " events");
  return reported && traced;
}

void Reporter::print_summary() const {
  if (settings.quiet) return;
  for (const std::string& line : closing_lines_) tell(line);
}

}  // namespace gpuvm::cli

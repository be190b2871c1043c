// `gpuvm run`, with its --report and --trace.
#include <fcntl.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/preload.h"
#include "cli/report/report.h"
#include "os/settings.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

// A file to be written after a run. Whether that will work is found out at once, and changes nothing on disk.
class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {
    const bool existed = access(path_.c_str(), F_OK) == 0;
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!file_.is_open()) fail(bad_usage);
    // A pipe or a device stays open. A file is opened again, since the program may clear its folder.
    if (!fs::is_regular_file(path_)) return;
    file_ = Descriptor();
    path_ = fs::canonical(path_);
    if (!existed) unlink(path_.c_str());
  }

  const std::string& path() const { return path_; }

  void write(const std::function<void(const Sink&)>& produce) {
    if (!file_.is_open())
      file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file_.is_open()) fail(tool_failed);
    std::string pending;
    const auto flush = [&] {
      if (!file_.write_all(pending)) fail(tool_failed);
      pending.clear();
    };
    produce([&](std::string_view bytes) {
      if (pending.append(bytes).size() > 65536) flush();
    });
    flush();
  }

 private:
  [[noreturn]] void fail(Status status) const {
    throw Failure(status, "cannot write " + path_ + ": " + strerror(errno));
  }

  std::string path_;
  Descriptor file_;
};

bool is_html(const std::string& path) {
  std::string extension = fs::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char letter) { return tolower(letter); });
  if (extension != ".json" && extension != ".html" && extension != ".htm")
    throw Failure(bad_usage, "--report needs a file name that ends in .json or .html, not '" + path + "'");
  return extension != ".json";
}

bool try_writing(std::optional<OutputFile>& file, const std::function<void(const Sink&)>& produce) {
  try {
    if (file) file->write(produce);
    return true;
  } catch (const Failure& failure) {
    tell(failure.what());
    return false;
  }
}

// Serves --report and --trace for one run, and does nothing without them.
class Reporter {
 public:
  // Refuses paths that cannot be written.
  explicit Reporter(const Arguments& arguments) {
    if (arguments.report) {
      as_html_ = is_html(*arguments.report);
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

  void add_variable(Variables& variables) const {
    if (recording_) variables[Recording::variable] = recording_->path();
  }

  // False, after telling the user, if a file could not be written.
  bool write(const Words& command, const Outcome& outcome, const Counters& counters) {
    if (!recording_) return true;
    const Recording& recording = **recording_;
    const FinishedRun run{command, outcome, counters, recording, os::now_ns() - recording.start};
    Symbols symbols;
    const bool reported = try_writing(report_, [&](const Sink& sink) {
      const std::string json = json_report(run, symbols);
      sink(as_html_ ? html_report(json) : json);
    });
    const bool traced = try_writing(trace_, [&](const Sink& sink) { write_trace(run, symbols, sink); });
    if (trace_ && recording.event_count > recording.events.size())
      tell("the trace holds only the first " + std::to_string(recording.events.size()) + " events");
    return reported && traced;
  }

 private:
  std::optional<OutputFile> report_, trace_;
  bool as_html_ = false;
  std::optional<SharedMemory<Recording>> recording_;
};

}  // namespace

int run(const Arguments& arguments) {
  Reporter reporter(arguments);
  const Preload preload(arguments.program[0], arguments.settings);
  Launch launch{.command = arguments.program, .variables = preload.variables(), .hand_over_descriptors = true};
  reporter.add_variable(launch.variables);

  const Supervisor supervisor;
  const Outcome outcome = supervisor.run(launch);
  preload.explain_absence();
  if (preload.entered() && !settings.quiet) print_summary(preload.counters());
  const bool written = reporter.write(arguments.program, outcome, preload.counters());
  // The program's own failure says more than the tool's.
  (written || outcome.ending != Ending{} ? outcome.ending : Ending{.exit_status = tool_failed}).exit_likewise();
}

}  // namespace gpuvm::cli

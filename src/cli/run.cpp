// `gpuvm run`, with its --report and --trace.
#include <sys/resource.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/output_file.h"
#include "cli/preload.h"
#include "cli/report/report.h"
#include "os/launcher.h"
#include "os/settings.h"
#include "os/thread.h"
#include "stats/summary.h"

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

bool try_writing(const std::optional<OutputFile>& file, const FinishedRun& run,
                 const std::function<void(const Sink&)>& produce) {
  try {
    if (!file) return true;
    if (run.outcome.ending != Ending{} && run.counters.bytes_requested() == 0 && file->holds_earlier_output())
      tell("the program failed before its first transfer, so the earlier " + file->path() + " stays");
    else
      file->write(produce);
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
      report_.emplace(for_this_rank(*arguments.report), arguments.program);
    }
    if (arguments.trace) trace_.emplace(for_this_rank(*arguments.trace), arguments.program);
    if (report_ && trace_ && report_->is_same_as(*trace_))
      throw Failure(bad_usage, "--report and --trace name the same file");
  }

  bool is_wanted() const { return report_ || trace_; }

  void start_recording(Variables& variables) {
    if (!is_wanted()) return;
    Recording& recording = *recording_.emplace();
    recording.wants_events = trace_.has_value();
    recording.start = os::now_ns();
    variables[Recording::variable] = recording_->name();
  }

  // False, after telling the user, if a file could not be written.
  bool write(const Words& command, const Outcome& outcome, const Counters& counters) {
    if (!recording_) return true;
    const Recording& recording = **recording_;
    const FinishedRun run{command, outcome, counters, recording, os::now_ns() - recording.start};
    Symbols symbols;
    const bool reported = try_writing(report_, run, [&](const Sink& sink) {
      const std::string json = json_report(run, symbols);
      sink(as_html_ ? html_report(json) : json);
    });
    const bool traced = try_writing(trace_, run, [&](const Sink& sink) { write_trace(run, symbols, sink); });
    if (trace_ && recording.event_count > recording.events.size())
      tell("the trace holds only the first " + std::to_string(recording.events.size()) + " events");
    return reported && traced;
  }

 private:
  std::optional<OutputFile> report_, trace_;
  bool as_html_ = false;
  std::optional<SharedMemory<Recording>> recording_;
};

// The tool and its idle process would count against a limit that may have been cut to fit the program.
bool processes_are_scarce() {
  constexpr rlim_t few = 256;
  rlimit limit{};
  return getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur <= few;
}

// Throws a Shortage only before the program has started.
[[noreturn]] void supervise(const Words& program, Preload& preload, Reporter& reporter) {
  preload.share_counters();
  Launch launch{.command = program, .variables = preload.variables(), .hand_over_descriptors = true};
  reporter.start_recording(launch.variables);

  const Supervisor supervisor;
  const Outcome outcome = supervisor.run(launch);
  preload.explain_absence();
  if (preload.entered() && !settings.quiet) print_summary(preload.counters());
  const bool written = reporter.write(program, outcome, preload.counters());
  // The program's own failure says more than the tool's.
  (written || outcome.ending != Ending{} ? outcome.ending : Ending{.exit_status = tool_failed}).exit_likewise();
}

}  // namespace

int run(const Arguments& arguments) {
  Reporter reporter(arguments);
  Preload preload(arguments.program[0], arguments.settings);
  const Launch alone{.command = arguments.program, .variables = preload.variables()};
  try {
    if (reporter.is_wanted() || !processes_are_scarce()) supervise(arguments.program, preload, reporter);
  } catch (const Shortage& shortage) {
    if (reporter.is_wanted()) tell(shortage.what() + std::string(", so there will be no report or trace"));
  }
  become(alone);
}

}  // namespace gpuvm::cli

// `gpuvm compare`: runs a program plain and under gpuvm in turn, and notes what differs.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <list>

#include "cli/caveats.h"
#include "cli/checked_file.h"
#include "cli/commands.h"
#include "cli/comparison.h"
#include "cli/difference.h"
#include "cli/messages.h"
#include "cli/repeated_input.h"
#include "cli/reporter.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

int parse_runs(const std::string& text) {
  int runs = 0;
  const std::string_view digits = trimmed(text);
  if (std::from_chars(digits.begin(), digits.end(), runs).ptr != digits.end() || runs < 1 || runs > 100)
    throw Failure(bad_usage, "--runs must be a number from 1 to 100, not '" + text + "'");
  return runs;
}

// Runs the program from the same start each time, and compares each run with the first.
class Runner {
 public:
  explicit Runner(const Arguments& arguments) : arguments_(arguments), filter_(arguments.ignored_lines) {
    for (const std::string& path : arguments.checked_files) {
      if (path.empty()) throw Failure(bad_usage, "--check needs a file name");
      files_.emplace_back(path);
    }
  }

  // Returns how long it took.
  double run_plain(const std::string& label) {
    prepare(label);
    const Outcome outcome = launch(label, {});
    comparison_.plain.push_back(examine(outcome, "in a later run"));
    return outcome.seconds;
  }

  // False if the reporter could not write its files.
  bool run_under_gpuvm(const std::string& label, Preload& preload, Reporter* reporter) {
    prepare(label);
    Variables variables = preload.variables();
    if (reporter) reporter->start_recording(variables);
    const Outcome outcome = launch(label, variables);
    const bool reported = !reporter || reporter->write(outcome, preload.counters());
    Trial& trial = comparison_.lazy.emplace_back(examine(outcome, "under gpuvm"));
    trial.bytes_requested = preload.counters().bytes_requested();
    trial.bytes_moved = preload.counters().bytes_moved();
    trial.caveats = caveats_of(preload);
    return reported;
  }

  Comparison finish() {
    throw_if_interrupted();
    for (CheckedFile& file : files_) {
      file.finish(comparison_.plain.front().outcome.ending == Ending{});
      (file.first_run_wrote() ? comparison_.written_files : comparison_.unwritten_files).push_back(file.path());
    }
    return comparison_;
  }

 private:
  void prepare(const std::string& label) {
    if (!settings.quiet) tell(label + " ...");
    for (const CheckedFile& file : files_) file.rewind();
    for (CheckedFile& file : files_) file.watch();
    output_ = nameless_file();
  }

  Outcome launch(const std::string& label, const Variables& variables) const {
    throw_if_interrupted();
    RepeatedInput input(input_spool_);
    const Outcome outcome =
        supervisor_.run({arguments_.program, variables, input.descriptor(), output_.number()});
    if (outcome.interruption) throw Interruption{outcome.interruption};
    if (!input.end()) throw Failure(tool_failed, "the program did not get all of its input");
    if (!settings.quiet)
      tell(fmt::format("{}: {} after {:.3f} s", label, outcome.ending.describe(), outcome.seconds));
    return outcome;
  }

  Trial examine(const Outcome& outcome, const char* which_run) {
    Trial trial{outcome, last_line(output_)};
    if (comparison_.plain.empty()) {
      first_output_ = std::move(output_);
      for (CheckedFile& file : files_) file.keep_result();
      return trial;
    }
    uint64_t ignored = 0;
    if (const auto line = first_different_line(first_output_, output_, filter_, ignored))
      trial.differences.push_back(fmt::format("output differs from line {} on", *line));
    if (outcome.ending != comparison_.plain.front().outcome.ending)
      trial.differences.emplace_back("exit status differs");
    for (const CheckedFile& file : files_)
      if (std::string found = file.difference(which_run, filter_, ignored); !found.empty())
        trial.differences.push_back(std::move(found));
    comparison_.ignored_lines = std::max(comparison_.ignored_lines, ignored);
    return trial;
  }

  const Arguments& arguments_;
  LineFilter filter_;
  Descriptor input_spool_ = nameless_file(), first_output_, output_;
  Supervisor supervisor_;  // outlives the files, so that no signal ends the tool while one is out of place
  std::list<CheckedFile> files_;
  Comparison comparison_;
};

}  // namespace

int compare(const Arguments& arguments) {
  constexpr int enough_for_median = 3;
  int runs = arguments.runs ? parse_runs(*arguments.runs) : 0;
  Reporter reporter(arguments);
  Comparison comparison;
  bool reported = true;
  try {
    Runner runner(arguments);
    for (int run = 1; run <= std::max(runs, 1); ++run) {
      Preload preload(arguments.program[0], arguments.settings);
      preload.share_counters();
      const double seconds = runner.run_plain(fmt::format("run {}, plain", run));
      if (!runs) runs = seconds < 10 ? enough_for_median : 1;
      // The first run may compile kernels and fill caches for all the others, which would flatter gpuvm.
      if (run == 1 && runs < enough_for_median) runner.run_plain("run 1 again, plain, with warm caches");
      reported = runner.run_under_gpuvm(fmt::format("run {} of {}, under gpuvm", run, runs), preload,
                                        run == runs ? &reporter : nullptr);
    }
    comparison = runner.finish();
  } catch (const Interruption& interruption) {
    Ending{.signal = interruption.signal}.exit_likewise();
  }
  reporter.print_summary();
  if (!print_comparison(comparison)) return 1;
  return reported ? 0 : tool_failed;
}

}  // namespace gpuvm::cli

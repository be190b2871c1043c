#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "cli/commands.h"
#include "cli/comparison.h"
#include "cli/preload.h"
#include "cli/repeated_input.h"
#include "cli/text.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

int parse_runs(const std::string& text) {
  int runs = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, runs).ptr != end || runs < 1 || runs > 100)
    throw Failure(bad_usage, "--runs must be a number from 1 to 100, not '" + text + "'");
  return runs;
}

class Runner {
 public:
  explicit Runner(const Words& program) : program_(program) {}

  Trial run(const std::string& label, const Variables& variables) const {
    if (!settings.quiet) tell(label + " ...");
    Descriptor output = nameless_file();
    RepeatedInput input(input_spool_);
    const Outcome outcome = supervisor_.run({program_, variables, input.descriptor(), output.number()});
    if (outcome.interruption) Ending{.signal = outcome.interruption}.imitate();
    if (!input.end()) throw Failure(tool_failed, "the program did not get all of its input");
    if (!settings.quiet)
      tell(fmt::format("{}: {} after {:.3f} s", label, outcome.ending.describe(), outcome.seconds));
    return {outcome, std::move(output)};
  }

 private:
  const Words& program_;
  Descriptor input_spool_ = nameless_file();
  Supervisor supervisor_;
};

}  // namespace

int compare(const Arguments& arguments) {
  std::optional<int> runs;
  if (arguments.runs) runs = parse_runs(*arguments.runs);
  Trials plain, lazy;
  {
    const Runner runner(arguments.program);
    for (int run = 1; run <= runs.value_or(1); ++run) {
      const Preload preload(arguments.program[0], arguments.settings);
      plain.push_back(runner.run(fmt::format("run {}, plain", run), {}));
      // The first run may compile kernels for all the others, which would flatter gpuvm in a short program.
      if (!runs) runs = plain[0].outcome.seconds < 10 ? 3 : 1;
      lazy.push_back(runner.run(fmt::format("run {} of {}, under gpuvm", run, *runs), preload.variables()));
      lazy.back().bytes_requested = preload.counters().bytes_requested();
      lazy.back().bytes_moved = preload.counters().bytes_moved();
      preload.explain_absence();
    }
  }
  return print_comparison(plain, lazy) ? 0 : 1;
}

}  // namespace gpuvm::cli

// `gpuvm compare`: runs a program plain and under gpuvm in turn, and shows what differs.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/preload.h"
#include "cli/repeated_input.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

struct Trial {
  Outcome outcome;
  Descriptor output;
  uint64_t bytes_requested = 0, bytes_moved = 0;
};
using Trials = std::vector<Trial>;

// Empty if the two runs did the same.
std::string difference(const Trial& one, const Trial& other) {
  std::string found;
  size_t line = 1;
  for (off_t offset = 0; found.empty();) {
    const std::string first = one.output.read_at(offset), second = other.output.read_at(offset);
    if (first.empty() && second.empty()) break;
    const auto mismatch = std::mismatch(first.begin(), first.end(), second.begin(), second.end()).first;
    line += std::count(first.begin(), mismatch, '\n');
    if (first != second) found = fmt::format("output differs from line {} on", line);
    offset += std::ssize(first);
  }
  if (one.outcome.ending != other.outcome.ending)
    found += (found.empty() ? "" : ", and ") + std::string("exit status differs");
  return found;
}

// The first of the trials that differs from the reference, or else the first of all.
const Trial& first_different(const Trials& trials, const Trial& reference) {
  const auto found = std::find_if(trials.begin(), trials.end(),
                                  [&](const Trial& trial) { return !difference(reference, trial).empty(); });
  return found == trials.end() ? trials.front() : *found;
}

double median_seconds(const Trials& trials) {
  std::vector<double> seconds(trials.size());
  std::transform(trials.begin(), trials.end(), seconds.begin(),
                 [](const Trial& trial) { return trial.outcome.seconds; });
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

constexpr size_t column = 32;

std::string last_line(const Descriptor& output) {
  std::string tail = output.read_at(std::max<off_t>(0, lseek(output.number(), 0, SEEK_END) - 4096));
  if (tail.ends_with('\n')) tail.pop_back();
  tail.erase(0, tail.rfind('\n') + 1);
  if (tail.size() <= column) return printable(tail);
  size_t kept = column - 3;
  while (kept > 0 && (tail[kept] & 0xc0) == 0x80) --kept;  // not inside a character
  return printable(tail.substr(0, kept) + "...");
}

void print_row(std::string_view title, std::string_view plain, std::string_view lazy) {
  fmt::print("{:13}{:{}}  {}\n", title, plain, column, lazy);
}

// Returns whether all runs did the same.
bool print_comparison(const Trials& plain, const Trials& lazy) {
  const Trial& reference = plain.front();
  const Trial& shown = first_different(lazy, reference);
  const double plain_seconds = median_seconds(plain), lazy_seconds = median_seconds(lazy);
  print_row("", "plain", "under gpuvm");
  print_row("last line", last_line(reference.output), last_line(shown.output));
  print_row("ending", reference.outcome.ending.describe(), shown.outcome.ending.describe());
  print_row("bytes moved", format_bytes(shown.bytes_requested), format_bytes(shown.bytes_moved));
  print_row("time", fmt::format("{:.3f} s", plain_seconds), fmt::format("{:.3f} s", lazy_seconds));

  const std::string by_gpuvm = difference(reference, shown);
  const std::string by_itself = difference(reference, first_different(plain, reference));
  fmt::print("\n{}\n", by_gpuvm.empty() ? "Output and exit status match." : "MISMATCH: " + by_gpuvm + ".");
  if (reference.outcome.ending != Ending{}) fmt::print("The program fails even without gpuvm.\n");
  if (!by_itself.empty()) fmt::print("The plain runs also differ from each other: {}.\n", by_itself);
  fmt::print("Time ratio, plain to gpuvm: {:.2f}x ({}).\n", plain_seconds / lazy_seconds,
             plain.size() > 1 ? fmt::format("medians of {} runs each", plain.size())
                              : "one run each, and the first may have met cold caches; try --runs 3");
  return by_gpuvm.empty() && by_itself.empty();
}

int parse_runs(const std::string& text) {
  int runs = 0;
  const std::string_view digits = trimmed(text);
  if (std::from_chars(digits.begin(), digits.end(), runs).ptr != digits.end() || runs < 1 || runs > 100)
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
    if (outcome.interruption) Ending{.signal = outcome.interruption}.exit_likewise();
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
      Preload preload(arguments.program[0], arguments.settings);
      preload.share_counters();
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

#include "cli/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "cli/messages.h"

namespace gpuvm::cli {
namespace {

using Trials = std::span<const Trial>;

// The first of the trials whose list is not empty, or else the first of all.
const Trial& first_with(Words Trial::*list, Trials trials) {
  const auto found = std::ranges::find_if(trials, [&](const Trial& trial) { return !(trial.*list).empty(); });
  return found == trials.end() ? trials.front() : *found;
}

double median_seconds(Trials trials) {
  std::vector<double> seconds(trials.size());
  std::transform(trials.begin(), trials.end(), seconds.begin(),
                 [](const Trial& trial) { return trial.outcome.seconds; });
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

constexpr size_t column = 32;

void print_row(std::string_view title, std::string_view plain, std::string_view lazy) {
  fmt::print("{:13}{:{}}  {}\n", title, plain, column, lazy);
}

void print_line(const std::string& line) { fmt::print("{}\n", printable(line)); }

std::string joined(const Words& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) text.append(text.empty() ? "" : separator).append(word);
  return text;
}

bool print_findings(const Comparison& comparison, const Trial& shown) {
  const std::string by_gpuvm = joined(shown.differences, ", and ");
  const std::string by_itself = joined(first_with(&Trial::differences, comparison.plain).differences, ", and ");
  if (by_gpuvm.empty()) {
    print_line("Output and exit status match.");
    for (const std::string& path : comparison.written_files) print_line(path + " matches.");
  } else {
    print_line("MISMATCH: " + by_gpuvm + ".");
  }
  for (const std::string& path : comparison.unwritten_files)
    print_line("NOT CHECKED: " + path + " was not written by the plain run.");
  if (const uint64_t count = comparison.ignored_lines)
    print_line(fmt::format("--ignore left out {} differing line{}.", count, count > 1 ? "s" : ""));
  if (comparison.plain.front().outcome.ending != Ending{}) print_line("The program fails even without gpuvm.");
  if (!by_itself.empty()) print_line("The plain runs also differ from each other: " + by_itself + ".");
  if (by_itself.starts_with("output")) print_line("--ignore REGEX leaves out lines such as timings.");
  return by_gpuvm.empty() && by_itself.empty() && comparison.unwritten_files.empty();
}

}  // namespace

std::string last_line(const Descriptor& output) {
  std::string tail = output.read_at(std::max<off_t>(0, lseek(output.number(), 0, SEEK_END) - 4096));
  if (tail.ends_with('\n')) tail.pop_back();
  tail.erase(0, tail.rfind('\n') + 1);
  if (tail.size() <= column) return printable(tail);
  size_t kept = column - 3;
  while (kept > 0 && (tail[kept] & 0xc0) == 0x80) --kept;  // not inside a character
  return printable(tail.substr(0, kept) + "...");
}

bool print_comparison(const Comparison& comparison) {
  const Trial& reference = comparison.plain.front();
  const Trial& shown = first_with(&Trial::differences, comparison.lazy);
  const size_t runs = comparison.lazy.size();
  const double plain_seconds = median_seconds(Trials(comparison.plain).last(runs));
  const double lazy_seconds = median_seconds(comparison.lazy);
  print_row("", "plain", "under gpuvm");
  print_row("last line", reference.last_line, shown.last_line);
  print_row("ending", reference.outcome.ending.describe(), shown.outcome.ending.describe());
  print_row("bytes moved", format_bytes(shown.bytes_requested), format_bytes(shown.bytes_moved));
  print_row("time", fmt::format("{:.3f} s", plain_seconds), fmt::format("{:.3f} s", lazy_seconds));

  print_line("");
  const bool agree = print_findings(comparison, shown);
  print_line(fmt::format("Time ratio, plain to gpuvm: {:.2f}x ({}{}).", plain_seconds / lazy_seconds,
                         runs > 1 ? fmt::format("medians of {} runs each", runs) : "one run each",
                         comparison.plain.size() > runs ? ", after a warm-up" : ""));
  for (const std::string& caveat : first_with(&Trial::caveats, comparison.lazy).caveats) print_line(caveat);
  return agree;
}

}  // namespace gpuvm::cli

#include "bench/footprint.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <future>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "bench/measure.h"
#include "support/counters.h"
#include "support/process.h"

namespace bench {
namespace {

constexpr double peak_factor = 1.25, peak_margin = 128, after_margin = 64;  // the margins in MiB

struct Footprint {
  double peak, after;  // MiB
  uint64_t checksum;
};

// Not from maps or smaps: gpuvm gives everything back when a program opens those.
double status_mib(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) continue;
  double kib = 0;
  REQUIRE(status >> kib);
  return kib / KiB;
}

std::optional<Footprint> take_footprint(const Comparison& job, Variant variant, const std::string& policy,
                                        double wait_seconds, int lock) {
  if (job.too_large) return std::nullopt;
  Command command = job.command(footprint_option, variant, policy);
  command.arguments.push_back(std::to_string(wait_seconds));
  command.arguments.push_back(std::to_string(lock));
  const Outcome outcome = run(command);
  if (outcome.exit_status == skipped_status) return std::nullopt;
  Footprint footprint{};
  std::istringstream line(outcome.output);
  if (outcome.exit_status != 0 || !(line >> footprint.peak >> footprint.after >> footprint.checksum))
    throw std::runtime_error(job.title(variant) + " " + outcome.describe());
  return footprint;
}

void print_against_bound(double plain_mib, double gpuvm_mib, double bound) {
  printf(" %11.0f %7.0f %7.0f %-4s", plain_mib, gpuvm_mib, bound, gpuvm_mib <= bound ? "ok" : "OVER");
}

void print_row(const Comparison& job, std::optional<Footprint> without, std::optional<Footprint> with) {
  if (without && with && without->checksum != with->checksum)
    throw std::runtime_error(job.title(with_gpuvm) + " computed another result than the plain run");
  printf("%-16s %8s %6u", job.workload->name, size_text(job.bytes).c_str(), job.steps);
  if (without && with) {
    print_against_bound(without->peak, with->peak, peak_factor * without->peak + peak_margin);
    print_against_bound(without->after, with->after, without->after + after_margin);
  }
  puts(without && with ? "" : "  too large for the device or the host");
}

}  // namespace

void compare_footprints(std::span<const Comparison> jobs, const std::string& policy, double wait_seconds) {
  // All the processes start now. They take turns to work, by a lock on this file, and wait side by side.
  const int lock = memfd_create("turn", 0);
  REQUIRE(lock >= 0);
  // This fills the driver's cache of kernels. Otherwise one side would have the compiler's memory counted.
  take_footprint({&workload_named("one_shot"), jobs.front().bytes, 1, {}, jobs.front().too_large}, plain,
                 policy, 0, lock);
  std::vector<std::future<std::optional<Footprint>>> runs;
  for (const Comparison& job : jobs) {
    for (const Variant variant : {plain, with_gpuvm})
      runs.push_back(std::async(std::launch::async, take_footprint, job, variant, policy, wait_seconds, lock));
  }

  printf("\nResident MiB at the peak, and %g s after the last free.\n", wait_seconds);
  printf("The bounds are %g x plain + %g, and plain + %g.\n", peak_factor, peak_margin, after_margin);
  printf("%-16s %8s %6s %11s %7s %7s %16s %7s %7s\n", "workload", "size", "steps", "peak: plain", "gpuvm",
         "bound", "after: plain", "gpuvm", "bound");
  for (size_t index = 0; index < jobs.size(); ++index)
    print_row(jobs[index], runs[2 * index].get(), runs[2 * index + 1].get());
  close(lock);
}

void measure_footprint_and_print(const char* const* arguments) {
  REQUIRE(under_gpuvm() == (std::string_view(arguments[1]) == variant_names[with_gpuvm]));
  const int lock = std::stoi(arguments[5]);
  REQUIRE(lockf(lock, F_LOCK, 0) == 0);
  const Sample sample =
      run_workload(workload_named(arguments[0]), false, std::stoull(arguments[2]), std::stoul(arguments[3]));
  close(lock);
  std::this_thread::sleep_for(std::chrono::duration<double>(std::stod(arguments[4])));
  const double after = status_mib("VmRSS:");
  printf("%f %f %" PRIu64 "\n", status_mib("VmHWM:"), after, sample.checksum);
}

}  // namespace bench

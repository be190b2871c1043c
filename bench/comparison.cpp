#include "bench/comparison.h"

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "bench/measure.h"
#include "support/counters.h"

namespace bench {
namespace {

constexpr int hang_seconds = 900;

std::vector<std::string> environment_of(const Workload& workload, Variant variant, const std::string& policy) {
  if (variant == with_gpuvm) {
    std::vector<std::string> variables = preloaded(policy);
    if (workload.setting) variables.emplace_back(workload.setting);
    return variables;
  }
  if (variant == tuned) return {"LD_PRELOAD", malloc_tunables};
  return {"LD_PRELOAD"};
}

std::optional<Sample> take_sample(const Comparison& comparison, Variant variant, const std::string& policy) {
  const Outcome outcome = run(comparison.command(measure_option, variant, policy));
  if (outcome.exit_status == skipped_status) return std::nullopt;
  Sample sample{};
  std::istringstream line(outcome.output);
  if (outcome.exit_status != 0 ||
      !(line >> sample.seconds >> sample.transfer_rate >> sample.checksum >> sample.bytes_moved))
    throw std::runtime_error(comparison.title(variant) + " " + outcome.describe());
  return sample;
}

}  // namespace

std::string Comparison::title(Variant variant) const {
  return std::string(workload->name) + " at " + size_text(bytes) + " (" + variant_names[variant] + ")";
}

Command Comparison::command(std::string_view option, Variant variant, const std::string& policy) const {
  return {{own_path(), std::string(option), workload->name, variant_names[variant], std::to_string(bytes),
           std::to_string(steps)},
          environment_of(*workload, variant, policy),
          hang_seconds};
}

void Comparison::add_round(const std::string& policy, bool with_tuned, bool with_expert) {
  std::vector order{plain, with_gpuvm};
  // Whoever follows another finds the caches and the clocks as that one left them, so they take turns.
  if (rounds() % 2) std::swap(order[0], order[1]);
  if (with_tuned) order.push_back(tuned);
  if (with_expert && workload->has_expert()) order.push_back(expert);
  for (const Variant variant : order) {
    const std::optional<Sample> sample = take_sample(*this, variant, policy);
    too_large = !sample;
    if (!sample) return;
    samples[variant].push_back(*sample);
    if (sample->checksum != samples[plain].front().checksum)
      throw std::runtime_error(title(variant) + " computed another result than the first plain run");
  }
}

double Comparison::median_of(Variant variant, double Sample::*figure) const {
  std::vector<double> values;
  values.reserve(rounds());
  for (const Sample& sample : samples[variant]) values.push_back(sample.*figure);
  return values.empty() ? NAN : median(values);
}

void measure_and_print(const char* const* arguments) {
  const std::string_view variant = arguments[1];
  REQUIRE(under_gpuvm() == (variant == variant_names[with_gpuvm]));
  const Sample sample = run_workload(workload_named(arguments[0]), variant == variant_names[expert],
                                     std::stoull(arguments[2]), std::stoul(arguments[3]));
  printf("%.9f %.0f %" PRIu64 " %" PRIu64 "\n", sample.seconds, sample.transfer_rate, sample.checksum,
         sample.bytes_moved);
}

}  // namespace bench

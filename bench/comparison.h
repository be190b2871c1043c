// One workload at one size, run plain, under gpuvm and as an expert's version, each in a process of its own.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "bench/workloads.h"

namespace bench {

enum Variant : uint8_t { plain, with_gpuvm, expert };
constexpr std::array variant_names{"plain", "gpuvm", "expert"};

struct Comparison {
  const Workload* workload;
  size_t bytes;
  unsigned steps;
  std::array<std::vector<Sample>, variant_names.size()> samples{};
  bool too_large = false;

  // Runs each variant once more. Throws if one fails or computes another result than the rest.
  void add_round(const std::string& policy, bool with_expert);

  size_t rounds() const { return samples[plain].size(); }

  // Not a number for a variant that did not run.
  double median_of(Variant variant, double Sample::*figure = &Sample::seconds) const;
  double speedup() const { return median_of(plain) / median_of(with_gpuvm); }
};

// The process that add_round starts: `--measure HABIT VARIANT BYTES STEPS`.
constexpr std::string_view measure_option = "--measure";
void measure_and_print(const char* const* arguments);

}  // namespace bench

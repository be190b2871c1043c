// One workload at one size, run in several variants, each in a process of its own.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "bench/workloads.h"
#include "support/process.h"

namespace bench {

// `tuned` is what a user could do without gpuvm: have malloc use huge pages and keep what is freed.
enum Variant : uint8_t { plain, tuned, with_gpuvm, expert };
inline constexpr std::array all_variants{plain, tuned, with_gpuvm, expert};
constexpr std::array variant_names{"plain", "tuned", "gpuvm", "expert"};
constexpr const char* malloc_tunables =
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184";

struct Comparison {
  const Workload* workload;
  size_t bytes;
  unsigned steps;
  std::array<std::vector<Sample>, variant_names.size()> samples{};
  bool too_large = false;

  std::string title(Variant variant) const;

  // This program again, with `OPTION HABIT VARIANT BYTES STEPS` and the variant's environment.
  Command command(std::string_view option, Variant variant, const std::string& policy) const;

  // Runs each variant once more. Throws if one fails or computes another result than the rest.
  void add_round(const std::string& policy, bool with_tuned, bool with_expert);

  size_t rounds() const { return samples[plain].size(); }

  // Not a number for a variant that did not run.
  double median_of(Variant variant, double Sample::*figure = &Sample::seconds) const;
  double speedup() const { return median_of(plain) / median_of(with_gpuvm); }
};

// The process that add_round starts: `--measure HABIT VARIANT BYTES STEPS`.
constexpr std::string_view measure_option = "--measure";
void measure_and_print(const char* const* arguments);

}  // namespace bench

// Resident memory, plain and under gpuvm: at its peak, and a while after the last free.
#pragma once

#include <span>
#include <string>

#include "bench/comparison.h"

namespace bench {

// Throws if a run fails or the two sides compute different results.
void compare_footprints(std::span<const Comparison> jobs, const std::string& policy, double wait_seconds);

// The process that it starts: `--footprint HABIT VARIANT BYTES STEPS WAIT LOCK_DESCRIPTOR`.
constexpr std::string_view footprint_option = "--footprint";
void measure_footprint_and_print(const char* const* arguments);

}  // namespace bench

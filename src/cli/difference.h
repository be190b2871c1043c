// Where two outputs or files first differ. Neither has to fit in memory.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/descriptor.h"
#include "cli/line_filter.h"

namespace gpuvm::cli {

// Both count from 1, as cmp(1) does.
std::optional<uint64_t> first_different_byte(const Descriptor& one, const Descriptor& other);

// The number is that of the line in `one`. Adds the differing lines that the filter excused to `ignored`.
std::optional<uint64_t> first_different_line(const Descriptor& one, const Descriptor& other,
                                             const LineFilter& filter, uint64_t& ignored);

}  // namespace gpuvm::cli

// Every run of protected pages is a mapping, and Linux allows a process only so many.
#pragma once

#include <cstddef>

namespace gpuvm {

// Before the first protection.
void set_up_mapping_budget();

// Whether an array of this size should not be cut any further. Large arrays, which gain most, may go on longer.
bool mappings_are_short(size_t array_bytes);

// Linux refused although gpuvm was within its share: frees a few mappings, and lowers the share.
void mappings_ran_out();

}  // namespace gpuvm

// Spare blocks take memory that a plain run would have given back. They may fill the room below the process's
// earlier peak, and have to go before they raise that much.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/range.h"

namespace gpuvm {

inline constinit std::atomic<size_t> spare_block_bytes = 0;

// Judging by the large allocations, which the guards see at once.
size_t spare_allowance(size_t mapped_just_now);

// Other growth shows only in the peak of resident memory. The pool says when it has got a block back, and when
// it adds to that peak itself.
void watch_peak();
void expect_growth(size_t bytes);

// Sleeps that long, which is under a second. Returns true sooner if the peak has risen while there are many
// spares.
bool await_growth(uint64_t ns);

}  // namespace gpuvm

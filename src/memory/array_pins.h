// When an array's pages are worth pinning. Each function needs the array's lock.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// What is about to happen to some pages of an array.
enum class Move : uint8_t { upload, download, deferred_download };

void pin_if_worthwhile(Array& array, Device& device, Range pages, Move move);

// A fault has found a scan, which these pages are ahead of.
void pin_for_scan(Array& array, Range ahead);

// All of its pins, but for that of a block of the pool.
void unpin(Array& array);

inline void forbid_pins(Array& array) { array.pinnable = false, unpin(array); }

}  // namespace gpuvm

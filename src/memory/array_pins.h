// When an array's pages are worth pinning. Each function needs the array's lock.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// What is about to happen to some pages of an array.
enum class Move : uint8_t { upload, download, deferred_download };

// `may_wait` is false in a call that the program expects to return at once.
void pin_if_worthwhile(Array& array, Device& device, Range pages, Move move, bool may_wait = true);

// All of its pins, but for that of a block of the pool.
void unpin(Array& array);

inline void forbid_pins(Array& array) { array.pinnable = false, unpin(array); }

}  // namespace gpuvm

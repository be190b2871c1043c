// A driver has a thread of its own finish a small download that does not block, at many times the cost, unless
// the memory is pinned. Edges share their pages, which cannot move, so these pins are at the program's address.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// For each such download of the edges. Needs the array's lock.
void pin_edges_if_hot(Array& array, Device& device);

// Before a driver is handed these bytes as a rectangle or an image. NVIDIA's refuses one that starts in pinned
// memory and ends outside it.
void unpin_edges_if_overrun(Range bytes);

}  // namespace gpuvm

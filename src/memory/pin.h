// Pinning an array's own pages, so that the device reads and fills them at PCIe's full rate, even while they
// are protected. Each function that takes an array needs its lock.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// Pins an array that has moved often enough to repay it, if the driver and the budget allow. `overwritten` are
// pages whose bytes the device is about to replace.
void pin_if_hot(Array& array, Device& device, Range overwritten);

// Called for each download of the edges that does not block. A driver has a thread of its own finish those, at
// many times the cost, unless they are pinned.
void pin_edges_if_hot(Array& array, Device& device);

// Before a driver is handed these bytes as a rectangle or an image. NVIDIA's refuses one that starts in pinned
// memory and ends outside it.
void unpin_if_overrun(Range bytes);

}  // namespace gpuvm

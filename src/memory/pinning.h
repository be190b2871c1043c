// Pinning pages at a private address and moving them away from there. No driver promises to follow them, so
// each device is probed, and each pin tried.
#pragma once

#include <optional>

#include "device/transfer.h"
#include "os/pages.h"

namespace gpuvm {

struct Pinning {
  Pinned pinned;
  void* handle;
};

// See `pin` in memory/pins.h. Failures use up the device's credit.
std::optional<Pinning> pin_and_move(Device& device, Range pages, os::Protection after);
void undo_pinning(Device& device, const Pinning& pinning);

// Trying pins takes a little of the device's memory, which the first gives back. Whether there was any.
bool free_trial_buffers(Device& device);
void free_pin_trials(Device& device);

}  // namespace gpuvm

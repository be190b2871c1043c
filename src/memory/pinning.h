// Pinning pages at a private address and moving them away from there. No driver promises to follow them, so
// each device is probed, and each pin tried.
#pragma once

#include <optional>

#include "device/transfer.h"

namespace gpuvm {

struct Pinning {
  Pinned pinned;
  void* handle;
};

// The pages have no access, before and after. Failures use up the device's credit.
std::optional<Pinning> pin_and_move(Device& device, Range pages);
void undo_pinning(Device& device, const Pinning& pinning);

}  // namespace gpuvm

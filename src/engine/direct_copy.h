// The direct treatment: the bytes move in the copy's turn, faster than the driver would move them, and nothing
// is protected. Unless the copy is pageable, they go through a spare shadow, so that one command touches the
// program's buffer, and no driver has a reason to reach for a pin's alias with the processor.
#pragma once

#include "device/transfer.h"
#include "engine/copy.h"
#include "engine/device_lock.h"

namespace gpuvm::engine {

// The stream is open and has no command yet. `devices` may have ended, and ends once the commands are enqueued.
// The outcome is left as it is if the driver has to make the copy.
void copy_directly(const Copy& copy, CommandStream& stream, Device& device,
                   std::optional<DevicesInUse>& devices, Outcome& outcome);

// Enqueues the copies between these host bytes and a buffer of gpuvm's, by the alias where they are pinned.
bool copy_host_pinned(const Copy& copy, CommandStream& stream, Buffer& own, size_t offset, Range host,
                      const Pinned& pinned);

}  // namespace gpuvm::engine

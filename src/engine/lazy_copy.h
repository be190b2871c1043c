// The lazy treatment of one copy: the policy's choice, a shadow, and the pages that can be deferred.
#pragma once

#include "engine/device_lock.h"
#include "engine/policy.h"

namespace gpuvm::engine {

// While a callback is due, a copy may be left neither in flight nor on a device that needs the callback's
// thread.
bool suits_callbacks(const Copy& copy, Device& device);

// Huge pages and pins, where they pay under this treatment. Needs the array's lock.
void prepare_pages(Array& array, const Copy& copy, Device& device, Treatment treatment);

// The copy's memory is tracked, and its stream is open. `devices` ends as soon as the commands that gpuvm's
// objects depend on are enqueued.
Outcome copy_lazily(const Copy& copy, CommandStream& stream, Device& device,
                    std::optional<DevicesInUse>& devices);

}  // namespace gpuvm::engine

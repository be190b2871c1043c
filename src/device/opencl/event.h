#pragma once

#include "device/device.h"
#include "device/opencl/driver.h"

namespace gpuvm::opencl {

// Takes over one reference to the event, whose queue has been or will be flushed.
FenceRef adopt_event(cl_event event);

// Takes a reference of its own.
FenceRef share_event(cl_event event);

inline cl_event event_of(const FenceRef& fence) { return static_cast<cl_event>(fence.native()); }

// Negative if the command failed, or the event is not one.
cl_int status_of(cl_event event);

// Completes when all that is in the queue now has. Empty if the driver refuses.
FenceRef enqueue_marker(cl_command_queue queue);

}  // namespace gpuvm::opencl

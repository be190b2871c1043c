#pragma once

#include "device/opencl/device.h"
#include "device/queue.h"

namespace gpuvm::opencl {

// Null if the queue is of another context or device.
Queue* name_queue(ClDevice& device, cl_command_queue queue);

}  // namespace gpuvm::opencl

#pragma once

#include "device/cuda/linked_device.h"
#include "device/queue.h"

namespace gpuvm::cuda {

// Null if the stream is of another context, or is capturing a graph.
Queue* name_queue(LinkedDevice& device, Stream stream);

}  // namespace gpuvm::cuda

#pragma once

#include "device/cuda/device.h"
#include "device/queue.h"

namespace gpuvm::cuda {

// Null if the stream is of another context, or is capturing a graph.
Queue* name_queue(CudaDevice& device, Stream stream);

}  // namespace gpuvm::cuda

// To free a buffer or a pin, NVIDIA's driver waits for all running kernels, and meanwhile holds up every other
// thread's calls. So what gpuvm frees of its own accord waits for a quiet moment first, outside the driver.
#pragma once

#include "device/device.h"

namespace gpuvm {

// Neither calls the driver. The second comes before the program gives up any reference to the queue.
void note_running_kernel(void* queue, FenceRef (*enqueue_marker)(void* queue));
void forget_kernels_of(void* queue);

// Returns once no kernel is running, or a few have followed each other with no gap, or somebody is in a Hurry.
void await_quiet_moment();

// For a thread that waits for such work.
struct Hurry {
  Hurry();
  Hurry(const Hurry&) = delete;
  ~Hurry();
};

}  // namespace gpuvm

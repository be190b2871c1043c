// Buffers in pages that gpuvm maps, for a device that is the host's processor. Huge pages spare it a fault on
// each page of a new buffer, and the host can copy their bytes while kernels occupy all of the device's
// threads.
#pragma once

#include <atomic>

#include "device/opencl/driver.h"

namespace gpuvm::opencl {

struct OwnPages {
  cl_mem memory = nullptr;  // null on failure. Add one to dying_buffers before releasing it.
  char* first = nullptr;
};
OwnPages create_on_own_pages(cl_context context, size_t bytes);

// A driver may work on a copy of such pages. This byte becomes nonzero, some time later, if the queue's device
// does not.
const std::atomic<char>* probe_in_place(cl_command_queue queue);

}  // namespace gpuvm::opencl

// One of the program's own queues, for the length of a call. Nothing here waits for the device's work.
#pragma once

#include <span>

#include "device/device.h"

namespace gpuvm {

class Queue {
 public:
  explicit Queue(void* native_handle) : handle(native_handle) {}

  // Whatever is enqueued from now on starts after the fences, which may be of any device.
  [[nodiscard]] virtual bool wait_for(std::span<const FenceRef> fences) = 0;

  // Completes when all that is in the queue now has. Empty if the driver refuses.
  virtual FenceRef record() = 0;

  // The buffer is within reach of `copy`.
  virtual bool reaches(const Buffer& buffer) = 0;
  [[nodiscard]] virtual bool copy(Buffer& from, size_t from_offset, Buffer& to, Range offsets) = 0;

  virtual void destroy() = 0;

  void* const handle;

 protected:
  ~Queue() = default;
};

}  // namespace gpuvm

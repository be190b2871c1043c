#pragma once

#include "device/cuda/device.h"
#include "device/cuda/timeline.h"

namespace gpuvm::cuda {

// A device of gpuvm_init's, in the primary context that it shares with the runtime API. It is never destroyed.
class LinkedDevice final : public CudaDevice {
 public:
  // Takes over a reference to the context. Needs the setup lock.
  LinkedDevice(int ordinal, int id, Context context);

  Buffer* allocate(size_t bytes) override;
  QueuePosition position() override { return timeline_.position(); }
  bool fence_at(QueuePosition position, FenceRef& fence) override {
    return timeline_.fence_at(position, fence);
  }

  // Takes back memory of allocate's, which no work uses any more.
  void free(DeviceAddress memory);

  const int ordinal;
  const PrimaryContext primary;
  std::atomic<size_t> linked_buffers = 0;

  // The list of all of them.
  static inline constinit std::atomic<LinkedDevice*> latest = nullptr;
  LinkedDevice* const previous;

 private:
  Timeline timeline_;
  Pool pool_ = nullptr;  // if the device has pools
};

// The program's memory as a buffer. It stays the program's.
Buffer& share_buffer(LinkedDevice& device, void* memory, size_t bytes);
bool any_linked_buffer(Range addresses);

}  // namespace gpuvm::cuda

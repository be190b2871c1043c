#pragma once

#include "device/cuda/timeline.h"

namespace gpuvm::cuda {

// One device, in the primary context that it shares with the runtime API.
class CudaDevice final : public Device {
 public:
  // Takes over a reference to the context.
  CudaDevice(int ordinal, int id, Context context);

  CopyQueue* create_copy_queue() override;
  Buffer* allocate(size_t bytes) override;
  void* pin(Range bytes) override;
  void unpin(void* pin) override;
  QueuePosition position() override { return timeline_.position(); }
  bool fence_at(QueuePosition position, FenceRef& fence) override {
    return timeline_.fence_at(position, fence);
  }

  // Takes back memory of allocate's, which no work uses any more.
  void free(DeviceAddress memory);

  const int ordinal;
  const PrimaryContext context;
  std::atomic<size_t> linked_buffers = 0;

 private:
  Timeline timeline_;
  Pool pool_ = nullptr;  // if the device has pools
};

inline CudaDevice& device_of(const Buffer& buffer) { return static_cast<CudaDevice&>(buffer.device); }

// The program's memory as a buffer. It stays the program's.
Buffer& share_buffer(CudaDevice& device, void* memory, size_t bytes);

// Whether the program has freed the buffer's memory, or reset its device.
bool is_gone(const Buffer& buffer);

// Enqueues a copy between any two devices. The stream's context is current.
[[nodiscard]] bool enqueue_copy(Stream stream, Buffer& from, size_t from_offset, Buffer& to, Range offsets);

}  // namespace gpuvm::cuda

#pragma once

#include "device/cuda/context.h"
#include "device/device.h"

namespace gpuvm::cuda {

// One device in one context.
class CudaDevice : public Device {
 public:
  // The context is not looked at yet.
  CudaDevice(int id, const KnownContext& context);

  CopyQueue* create_copy_queue() override;
  void* pin(Range bytes) override;
  void unpin(void* pin) override;

  const int id;
  const KnownContext& context;

 protected:
  ~CudaDevice() = default;
};

// Memory that it does not own.
class CudaBuffer : public Buffer {
 public:
  CudaBuffer(CudaDevice& owner, Address memory, size_t bytes)
      : Buffer(owner, reinterpret_cast<void*>(memory), bytes) {}

  bool transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) override;
  bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) override;

  virtual bool is_freed() const { return false; }  // by the program
  DeviceAddress address() const { return address_of(handle); }

 protected:
  ~CudaBuffer() = default;
};

inline CudaDevice& device_of(const Buffer& buffer) { return static_cast<CudaDevice&>(buffer.device); }

// Whether the program has freed the buffer's memory, or reset its device.
bool is_gone(const Buffer& buffer);

// Enqueues a copy between any two devices. The stream's context is current.
[[nodiscard]] bool enqueue_copy(Stream stream, Buffer& from, size_t from_offset, Buffer& to, Range offsets);

}  // namespace gpuvm::cuda

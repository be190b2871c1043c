#pragma once

#include "device/device.h"
#include "device/opencl/timeline.h"

namespace gpuvm::opencl {

// One device in one context. Holds no reference to the context, but its copy queues and buffers keep that
// alive.
class ClDevice : public Device {
 public:
  // `program_queue` is the one that positions refer to; without it there are none.
  ClDevice(cl_context context, cl_device_id id, cl_command_queue program_queue);

  CopyQueue* create_copy_queue() override;
  Buffer* allocate(size_t bytes) override;
  void* pin(Range bytes) override;
  void unpin(void* pin) override;
  bool works_beside_callbacks() override;
  QueuePosition position() override { return timeline.position(); }
  bool fence_at(QueuePosition position, FenceRef& fence) override { return timeline.fence_at(position, fence); }

  // For a buffer in memory that was imported by this descriptor.
  [[nodiscard]] virtual bool rescue(int /*descriptor*/, size_t /*size*/, size_t /*offset*/, Range /*host*/) {
    return false;
  }

  // Whether the device is known by now to use gpuvm's own pages with no copy of them.
  bool works_in_place();

  cl_context const context;
  cl_device_id const id;
  Timeline timeline;

 private:
  const bool is_processor_;
  std::atomic<const std::atomic<char>*> in_place_ = nullptr;
};

inline cl_mem memory_of(const Buffer& buffer) { return static_cast<cl_mem>(buffer.handle); }

bool shares_host_memory(cl_device_id id);

// PoCL frees a sub-device that queues and events still use, and uses it to free a command some time after it
// has reported it finished. So no moment is safe for letting go of one on which gpuvm may have run a command.
void retain_permanently_on_pocl(cl_device_id id);

inline cl_context context_of(const Buffer& buffer) { return static_cast<ClDevice&>(buffer.device).context; }

inline bool is_closed_to_host(cl_mem_flags flags, Direction direction) {
  return flags & (CL_MEM_HOST_NO_ACCESS |
                  (direction == Direction::upload ? CL_MEM_HOST_READ_ONLY : CL_MEM_HOST_WRITE_ONLY));
}

// Waits for the command of an enqueue on a copy queue that returned `error`.
bool complete(cl_int error, cl_event event);

cl_command_queue queue_of(CopyQueue& queue);

// Takes over the reference.
Buffer& adopt_imported(ClDevice& device, cl_mem buffer, size_t bytes, int descriptor);

// Takes a reference to the program's buffer, which is in the device's context and has at least these bytes.
Buffer& share_buffer(ClDevice& device, cl_mem buffer, size_t bytes);

}  // namespace gpuvm::opencl

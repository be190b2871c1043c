#include "device/opencl/image.h"
#include "device/opencl/queue.h"
#include "hooks/opencl/table.h"
#include "linked/runtime.h"

namespace gpuvm::linked {
namespace {

using opencl::ClDevice;
using opencl::info;

int open(void** handles, std::span<Device*> devices) {
  const std::span queues(reinterpret_cast<cl_command_queue*>(handles), devices.size());
  for (cl_command_queue queue : queues) {
    if (!queue) return fail(GPUVM_ENULL, "a queue is null");
    if (!info<cl_device_id>(queue, CL_QUEUE_DEVICE))
      return fail(GPUVM_EAPI, "the driver does not know a queue");
  }
  for (size_t number = 0; number < queues.size(); ++number) {
    cl_command_queue queue = queues[number];
    opencl::api(queue).clRetainCommandQueue(queue);
    auto* device = os::create<ClDevice>(info<cl_context>(queue, CL_QUEUE_CONTEXT),
                                        info<cl_device_id>(queue, CL_QUEUE_DEVICE), queue);
    // Where the driver cannot be hooked, a wait for a position may include later commands.
    std::ignore = hooks::install(info<cl_platform_id>(device->id, CL_DEVICE_PLATFORM));
    devices[number] = device;
  }
  return 0;
}

Buffer* refuse(const char* cause) {
  fail(GPUVM_EARG, cause);
  return nullptr;
}

Buffer* share_image(ClDevice& device, cl_mem image, const Storage& storage) {
  const auto layout = opencl::layout_of(image, storage.host.data(), opencl::whole_region(image).data(),
                                        storage.row_pitch, storage.slice_pitch);
  if (!layout.first || !layout.rows_are_apart())
    return refuse("a pitch is less than the image needs, or absurd");
  if (storage.host.size() > layout.slice_pitch * layout.slices)
    return refuse("the image is smaller than the array");
  if (!storage.host.contains(layout.span()))
    return refuse("the array is too short for the image at these pitches");
  return &opencl::share_image(device, image, layout, storage.host.size());
}

// An image counts as all of the buffer or sub-buffer that it lies in.
Buffer* with_footprint(cl_mem object, Buffer* buffer) {
  Range bytes = Range::everything();
  for (; cl_mem parent = info<cl_mem>(object, CL_MEM_ASSOCIATED_MEMOBJECT); object = parent) {
    if (info<cl_mem_object_type>(object, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) continue;
    const auto offset = info<size_t>(object, CL_MEM_OFFSET);
    bytes = {offset, offset + info<size_t>(object, CL_MEM_SIZE)};
  }
  if (buffer) buffer->footprint = {object, bytes};
  return buffer;
}

Buffer* share(Device& any_device, const Storage& storage) {
  auto& device = static_cast<ClDevice&>(any_device);
  auto* const memory = static_cast<cl_mem>(storage.handle);
  if (info<cl_context>(memory, CL_MEM_CONTEXT) != device.context)
    return refuse("the buffer or image is not of that device's context");
  const auto size = info<size_t>(memory, CL_MEM_SIZE);
  if (const void* host = info<void*>(memory, CL_MEM_HOST_PTR);
      host && Range::of(host, size).overlaps(storage.host))
    return refuse("the buffer or image was made with CL_MEM_USE_HOST_PTR on the array itself");
  if (info<cl_mem_object_type>(memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER)
    return with_footprint(memory, share_image(device, memory, storage));
  if (storage.must_be_image) return refuse("the image is a buffer");
  if (size < storage.host.size()) return refuse("the buffer is smaller than the array");
  return with_footprint(memory, &opencl::share_buffer(device, memory, storage.host.size()));
}

int name_queue(Device& device, void* handle, Queue*& queue) {
  if (!handle) return fail(GPUVM_ENULL, "the queue is null");
  queue = opencl::name_queue(static_cast<ClDevice&>(device), static_cast<cl_command_queue>(handle));
  return queue ? 0 : fail(GPUVM_EARG, "the queue is not of that device and its context");
}

}  // namespace

constinit const BackEnd opencl_back_end{open, share, name_queue};

}  // namespace gpuvm::linked

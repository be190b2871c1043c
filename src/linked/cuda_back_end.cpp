#include "device/cuda/queue.h"
#include "linked/runtime.h"
#include "memory/lifecycle.h"

namespace gpuvm::linked {
namespace {

using cuda::cu;
using cuda::CudaDevice;
using cuda::success;

struct Primary {
  int id = 0;
  cuda::Context context = nullptr;
};

int open(void**, std::span<Device*> devices) {
  if (const char* cause = cuda::load_driver()) return fail(GPUVM_EAPI, cause);
  int present = 0;
  if (cu.cuDeviceGetCount(&present) != success || devices.size() > static_cast<size_t>(present))
    return fail(GPUVM_EARG, "CUDA has fewer devices than that");
  os::Vector<Primary> primaries;
  for (int ordinal = 0; primaries.size() < devices.size(); ++ordinal) {
    Primary primary;
    if (cu.cuDeviceGet(&primary.id, ordinal) != success ||
        cu.cuDevicePrimaryCtxRetain(&primary.context, primary.id) != success) {
      for (const Primary& retained : primaries) cu.cuDevicePrimaryCtxRelease(retained.id);
      return fail(GPUVM_EAPI, "the CUDA driver cannot open a device's primary context");
    }
    primaries.push_back(primary);
  }
  for (size_t number = 0; number < devices.size(); ++number)
    devices[number] = os::create<CudaDevice>(number, primaries[number].id, primaries[number].context);
  settle_at_exit();  // again, now that the driver has registered its own handlers
  return 0;
}

bool reopen(Device*& device) {
  const std::atomic_ref listed(device);
  if (!static_cast<CudaDevice*>(listed.load())->context.was_reset()) return true;
  const os::Locked locked(setup_mutex);
  auto& old = static_cast<CudaDevice&>(*device);
  if (!old.context.was_reset()) return true;
  const auto is_cached_in = [&] {
    const os::Locked cache_locked(old.mutex);
    return !old.cached_arrays.empty();
  };
  Primary primary;
  if (old.linked_buffers || is_cached_in() || cu.cuDeviceGet(&primary.id, old.ordinal) != success ||
      cu.cuDevicePrimaryCtxRetain(&primary.context, primary.id) != success)
    return false;
  // The old one stays in memory, for the events that name it.
  auto* fresh = os::create<CudaDevice>(old.ordinal, primary.id, primary.context);
  fresh->serves_links = true;
  listed = fresh;
  return true;
}

// The bytes from the address to the end of its allocation; none unless that is the device's own memory.
size_t room_at(CudaDevice& device, void* handle) {
  unsigned type = 0;
  int ordinal = -1;
  cuda::DeviceAddress start = 0;
  size_t size = 0;
  std::array names{cuda::memory_type, cuda::device_ordinal, cuda::range_start, cuda::range_size};
  std::array<void*, names.size()> values{&type, &ordinal, &start, &size};
  const cuda::Current current(device.context);
  if (cu.cuPointerGetAttributes(names.size(), names.data(), values.data(), address_of(handle)) != success ||
      type != cuda::device_memory || ordinal != device.ordinal)
    return 0;
  return start + size - address_of(handle);
}

Buffer* share(Device& any_device, const Storage& storage) {
  auto& device = static_cast<CudaDevice&>(any_device);
  const size_t room = room_at(device, storage.handle);
  if (storage.must_be_image)
    fail(GPUVM_EARG, "images are OpenCL's only");
  else if (room == 0)
    fail(GPUVM_EARG, "the buffer is not memory of that device's context");
  else if (room < storage.host.size())
    fail(GPUVM_EARG, "the buffer is smaller than the array");
  else
    return &cuda::share_buffer(device, storage.handle, storage.host.size());
  return nullptr;
}

int name_queue(Device& device, void* handle, Queue*& queue) {
  queue = cuda::name_queue(static_cast<CudaDevice&>(device), static_cast<cuda::Stream>(handle));
  return queue ? 0 : fail(GPUVM_EARG, "the stream is not of that device's primary context, or is capturing");
}

}  // namespace

constinit const BackEnd cuda_back_end{open, share, name_queue, false, cuda::is_gone, reopen};

}  // namespace gpuvm::linked

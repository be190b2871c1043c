#include "device/cuda/queue.h"
#include "hooks/cuda/driver.h"
#include "linked/runtime.h"
#include "memory/lifecycle.h"

namespace gpuvm::linked {
namespace {

using cuda::cu;
using cuda::LinkedDevice;
using cuda::success;

struct Primary {
  int id = 0;
  cuda::Context context = nullptr;
};

LinkedDevice* create_device(int ordinal, Primary primary) {
  auto* const device = os::create<LinkedDevice>(ordinal, primary.id, primary.context);
  // A worker could be unpinning just as the program resets the device unseen.
  if (!guards_are_live) device->pin_credit = 0;
  return device;
}

int open(void**, std::span<Device*> devices) {
  if (cuda::load_driver().segments.empty())
    return fail(GPUVM_EAPI, "the CUDA driver, libcuda.so.1, cannot be loaded");
  if (!hooks::cuda::hook_loaded_driver()) return fail(GPUVM_EAPI, "the CUDA driver is older than 11.2");
  if (cu.cuInit(0) != success) return fail(GPUVM_EAPI, "the CUDA driver finds no device, or cannot start");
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
    devices[number] = create_device(static_cast<int>(number), primaries[number]);
  settle_at_exit();  // again, now that the driver has registered its own handlers
  return 0;
}

bool reopen(Device*& device) {
  const std::atomic_ref listed(device);
  if (!static_cast<LinkedDevice*>(listed.load())->context.was_reset()) return true;
  const os::Locked locked(setup_mutex);
  auto& old = static_cast<LinkedDevice&>(*device);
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
  auto* fresh = create_device(old.ordinal, primary);
  fresh->serves_links = true;
  listed = fresh;
  return true;
}

// The bytes from the address to the end of its allocation; none unless that is the device's own memory.
size_t room_at(LinkedDevice& device, void* handle) {
  const cuda::Current current(device.context);
  const cuda::Memory memory(address_of(handle));
  const bool is_own = memory.type == cuda::MemoryType::device && memory.device == device.ordinal;
  return is_own ? memory.allocation.end - address_of(handle) : 0;
}

Buffer* share(Device& any_device, const Storage& storage) {
  auto& device = static_cast<LinkedDevice&>(any_device);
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
  queue = cuda::name_queue(static_cast<LinkedDevice&>(device), static_cast<cuda::Stream>(handle));
  return queue ? 0 : fail(GPUVM_EARG, "the stream is not of that device's primary context, or is capturing");
}

}  // namespace

constinit const BackEnd cuda_back_end{open, share, name_queue, cuda::is_gone, reopen};

}  // namespace gpuvm::linked

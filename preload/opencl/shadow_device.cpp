#include "preload/opencl/shadow_device.h"

#include "os/hash.h"
#include "os/settings.h"
#include "preload/rescue/helper.h"

namespace gpuvm::preload {
namespace {

using opencl::info;

// Of cl_khr_device_uuid and cl_khr_external_memory, which older headers lack.
constexpr cl_uint device_uuid = 0x106a, importable_handles = 0x204f, opaque_descriptor = 0x2060;
constexpr cl_uint nvidia = 0x10de;
constexpr size_t exportable_granule = 2 * MiB;

constinit os::NeverDestroyed<RescueHelper> helper;

Tally& tally_of(cl_device_id device) {
  for (Tally& tally : tallies)
    if (cl_device_id seen = nullptr; tally.device.compare_exchange_strong(seen, device) || seen == device)
      return tally;
  return tallies.back();
}

bool imports_from_cuda(cl_device_id id) {
  return info<cl_uint>(id, CL_DEVICE_VENDOR_ID) == nvidia &&
         std::ranges::count(info<std::array<cl_uint, 8>>(id, importable_handles), opaque_descriptor);
}

}  // namespace

void prepare_for_shadows(cl_device_id id) {
  static constinit std::atomic<bool> started = false;
  if (settings.policy == Policy::off || !imports_from_cuda(id) || started.exchange(true)) return;
  helper->prepare();
  helper->start_ahead();
}

ShadowDevice::ShadowDevice(cl_context its_context, cl_device_id its_id)
    : ClDevice(its_context, its_id, nullptr), tally(tally_of(id)) {
  if (!imports_from_cuda(id)) return;
  uuid_ = info<cuda::Uuid>(id, device_uuid);
  granule = exportable_granule;
}

Buffer* ShadowDevice::allocate(size_t bytes) {
  const int descriptor = uuid_ ? helper->allocate({-1, *uuid_, bytes}) : -1;
  if (descriptor < 0) return ClDevice::allocate(bytes);
  // The buffer takes over the descriptor.
  const std::array<cl_ulong, 3> properties{opaque_descriptor, static_cast<cl_ulong>(descriptor), 0};
  if (cl_mem memory = opencl::api(context).clCreateBufferWithProperties(
          context, properties.data(), CL_MEM_READ_WRITE, bytes, nullptr, nullptr))
    return &opencl::adopt_imported(*this, memory, bytes, descriptor);
  os::sys(SYS_close, descriptor);
  return ClDevice::allocate(bytes);
}

// Without a UUID, all cards of one model count as one.
uint64_t ShadowDevice::card() {
  const auto uuid = info<cuda::Uuid>(id, device_uuid);
  return uuid != cuda::Uuid{} ? os::hash_of(uuid)
                              : os::hash_of(info<std::array<char, 256>>(id, CL_DEVICE_NAME));
}

bool ShadowDevice::rescue(int descriptor, size_t size, size_t offset, Range host) {
  return uuid_ && helper->rescue({-1, *uuid_, size}, descriptor, offset, host);
}

}  // namespace gpuvm::preload

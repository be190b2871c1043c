#include "device/cuda/exportable.h"

namespace gpuvm::cuda {
namespace {

MemoryProperties properties_on(int device) { return {.handle_types = descriptor_handle, .device = device}; }

}  // namespace

size_t Exportable::granule(int device) {
  const MemoryProperties properties = properties_on(device);
  size_t bytes = 0;
  const bool can_export = device_has(device, exports_descriptors) && !device_has(device, compute_mode);
  return can_export && cu.cuMemGetAllocationGranularity(&bytes, &properties, 0) == success ? bytes : 0;
}

std::optional<Exportable> Exportable::create(int device, size_t bytes) {
  const MemoryProperties properties = properties_on(device);
  Exportable made{device, bytes, 0};
  return cu.cuMemCreate(&made.handle, bytes, &properties, 0) == success ? std::optional(made) : std::nullopt;
}

void Exportable::release() const { cu.cuMemRelease(handle); }

DeviceAddress Exportable::map() const {
  const MappingAccess access{.device = device};
  DeviceAddress address = 0;
  if (cu.cuMemAddressReserve(&address, size, 0, 0, 0) != success) return 0;
  if (cu.cuMemMap(address, size, 0, handle, 0) == success) {
    if (cu.cuMemSetAccess(address, size, &access, 1) == success) return address;
    cu.cuMemUnmap(address, size);
  }
  cu.cuMemAddressFree(address, size);
  return 0;
}

void Exportable::unmap(DeviceAddress address) const {
  cu.cuMemUnmap(address, size);
  cu.cuMemAddressFree(address, size);
}

int Exportable::descriptor() const {
  int exported = -1;
  return cu.cuMemExportToShareableHandle(&exported, handle, descriptor_handle, 0) == success ? exported : -1;
}

}  // namespace gpuvm::cuda

// Device memory that belongs to no context, so that another process can read it after a kernel has failed.
#pragma once

#include <optional>

#include "device/cuda/driver.h"

namespace gpuvm::cuda {

struct Exportable {
  // What sizes are multiples of. Zero if the device has no such memory, or admits no second process.
  static size_t granule(int device);

  static std::optional<Exportable> create(int device, size_t bytes);
  void release() const;

  // Returns zero on failure.
  DeviceAddress map() const;
  void unmap(DeviceAddress address) const;

  // A new one, or -1. It works after a failure too.
  int descriptor() const;

  int device;
  size_t size;
  Allocation handle;
};

}  // namespace gpuvm::cuda

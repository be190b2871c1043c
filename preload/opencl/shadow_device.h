// One device in one context of the program's, as a device that gpuvm keeps shadows on.
#pragma once

#include <optional>

#include "device/opencl/device.h"
#include "preload/rescue/request.h"

namespace gpuvm::preload {

// The bytes of the program's memory objects on one device, over all contexts.
struct Tally {
  std::atomic<cl_device_id> device;
  std::atomic<size_t> bytes;
};
inline constinit std::array<Tally, 64> tallies{};

// For each device of a new context. Takes the loader's locks.
void prepare_for_shadows(cl_device_id id);

class ShadowDevice final : public opencl::ClDevice {
 public:
  ShadowDevice(cl_context context, cl_device_id id);

  Buffer* allocate(size_t bytes) override;
  bool rescue(int descriptor, size_t size, size_t offset, Range host) override;
  uint64_t card() override;
  size_t room() override { return memory_bytes - std::min(memory_bytes, tally.bytes.load()); }

  Tally& tally;

 private:
  std::optional<cuda::Uuid> uuid_;  // if its shadows can be rescued
};

}  // namespace gpuvm::preload

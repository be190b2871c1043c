#pragma once

#include <cstdlib>

#include "mock_gpu/driver.h"
#include "support/device.h"

namespace mock_gpu {

// A device that pins arrays in place: the mock, unless GPUVM_TEST_PLATFORM names a real one.
inline support::Device open_discrete() {
  using namespace support;
  if (!getenv("GPUVM_TEST_PLATFORM")) {
    if (!can_pin()) skip("the mock GPU cannot pin memory here");
    choose();
  }
  const Device device = Device::open();
  if (info<cl_bool>(clGetDeviceInfo, device.id, CL_DEVICE_HOST_UNIFIED_MEMORY))
    skip("the device is not discrete");
  return device;
}

}  // namespace mock_gpu

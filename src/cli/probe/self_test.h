// The doctor's test of one device, whatever the API.
#pragma once

#include <cstdint>

#include "cli/json.h"
#include "os/range.h"

namespace gpuvm::cli {

// An array on a device. Each call has finished its work when it returns, or throws.
class DeviceArray {
 public:
  static constexpr size_t bytes = 64 * MiB, words = bytes / sizeof(uint32_t);

  virtual ~DeviceArray() = default;
  virtual void upload(const uint32_t* from) = 0;
  virtual void stir() = 0;  // a kernel turns each word into 5 * word + 7
  virtual void download(uint32_t* to) = 0;
};

// Throws if a result is wrong. The rates are bytes a second when the host really makes and uses every page. A
// round trip is an upload, a kernel and a download, with the host leaving the array alone.
Json self_test(DeviceArray& array);

}  // namespace gpuvm::cli

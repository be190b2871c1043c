// What a CUDA workload works with. The driver is loaded at run time, so building needs no toolkit.
#pragma once

#include <string>

#include "bench/measure.h"

namespace bench {

// Of the first device; empty if there is none.
std::string cuda_device_name();

struct DeviceWords {
  uint64_t address;
  size_t count;
};

class CudaWorkspace {
 public:
  CudaWorkspace(size_t array_bytes, unsigned step_count);

  // Both skip if there is no room, and neither is ever freed.
  static DeviceWords device_array(size_t size);
  static Words pinned_array(size_t size);

  // As PyTorch makes them: an asynchronous copy, and then a wait for the stream.
  void upload(DeviceWords to, ConstWords from);
  void download(Words to, DeviceWords from);

  // As an expert does, from pinned memory.
  static void start_upload(DeviceWords to, ConstWords from);

  // A kernel that stirs the sum of the two, as far as the shorter reaches.
  void add(DeviceWords sum, DeviceWords term) const;

  // The clock runs for this alone, so a workload makes its arrays first. `steps_and_digest` reads the result.
  template <class Steps>
  void time(Steps steps_and_digest) {
    finish();
    seconds = seconds_of([&] { checksum = steps_and_digest(); });
  }

  const size_t bytes;
  const unsigned steps;
  double seconds = 0, seconds_in_transfers = 0;
  size_t bytes_in_transfers = 0;
  uint64_t checksum = 0;

 private:
  static void finish();

  void* add_kernel_ = nullptr;
};

}  // namespace bench

// To free or unpin memory, the driver waits for the whole device, with a lock held that every fetch needs. A
// host function that touches a linked array would never return then. So such calls and host functions take
// turns.
#pragma once

#include <atomic>

namespace gpuvm::cuda {

// Lives around such a call. Its context is current.
class DeviceWait {
 public:
  DeviceWait();
  DeviceWait(const DeviceWait&) = delete;
  ~DeviceWait();

 private:
  bool counts_;
};

// The first waits for the calls that are under way.
void add_host_function();
void remove_host_function();

// Whether one may yet touch a linked array.
bool host_function_may_fetch();

}  // namespace gpuvm::cuda

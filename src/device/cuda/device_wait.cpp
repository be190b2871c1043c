#include "device/cuda/device_wait.h"

#include "device/cuda/driver.h"
#include "os/process.h"
#include "os/thread.h"

namespace gpuvm::cuda {
namespace {

constinit std::atomic<unsigned> host_functions = 0, waits = 0;

// Its host functions will never run.
bool context_has_failed() {
  size_t free = 0, total = 0;
  return cu.cuMemGetInfo(&free, &total) != success;
}

}  // namespace

DeviceWait::DeviceWait() : counts_(linked_array_count) {
  if (!counts_) return;
  for (++waits; host_functions && !context_has_failed(); ++waits) {
    --waits;
    os::pause_after(0);
  }
}

DeviceWait::~DeviceWait() {
  if (counts_) --waits;
}

void add_host_function() {
  ++host_functions;
  while (waits) os::pause_after(0);
}

void remove_host_function() { --host_functions; }

bool host_function_may_fetch() { return host_functions && linked_array_count; }

}  // namespace gpuvm::cuda

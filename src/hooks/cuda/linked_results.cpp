#include "hooks/cuda/linked_results.h"

#include <tuple>

#include "device/transfer.h"
#include "memory/finished.h"
#include "memory/pinning.h"
#include "memory/registry.h"

namespace gpuvm::hooks::cuda {
namespace {

template <class Predicate>
void fetch_results_where(Predicate goes) {
  const FetchFor cause(Need::context_end);
  for_each_entry(Range::everything(), [&](const ArrayEntry& entry) {
    const LockedArray array(entry.linked ? entry.bytes : Range{});
    if (!array || !array->linked || !array->replicas.find_if(goes)) return;
    std::ignore = wait_for_all(array->unfinished_writers(array->pages()));
    fetch_finished(*array);
  });
}

}  // namespace

void fetch_results_in(Range device_addresses) {
  if (!gpuvm::cuda::any_linked_buffer(device_addresses)) return;
  fetch_results_where([&](const Replica* replica) {
    return replica->buffer.footprint.overlaps({nullptr, device_addresses});
  });
}

void leave_linked_device(gpuvm::cuda::LinkedDevice& device) {
  fetch_results_where([&](const Replica* replica) { return &replica->device() == &device; });
  await_visits(&device);
  free_pin_trials(device);
}

}  // namespace gpuvm::hooks::cuda

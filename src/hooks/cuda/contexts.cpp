#include "hooks/cuda/contexts.h"

#include "engine/policy.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "os/settings.h"

namespace gpuvm::hooks::cuda {
namespace {

void note_device(int device) {
  engine::note_device(device_has(device, is_integrated));
  if (settings.policy == Policy::automatic && device_has(device, reaches_ordinary_memory) &&
      !engine::kernels_reach_host_memory.exchange(true))
    for_each_entry(Range::everything(), [](const ArrayEntry& entry) {
      if (!entry.linked) release(entry.bytes);
    });
}

}  // namespace

ProgramContext* current_context() {
  Context handle = nullptr;
  if (cu.cuCtxGetCurrent(&handle) != success || !handle) return nullptr;
  if (ProgramContext* const known = find_context(handle)) return known;
  int device = 0;
  if (cu.cuCtxGetDevice(&device) != success) return nullptr;
  note_device(device);
  return add_context(handle, device);
}

}  // namespace gpuvm::hooks::cuda

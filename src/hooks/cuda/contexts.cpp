#include "hooks/cuda/contexts.h"

#include "engine/policy.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "os/settings.h"
#include "os/thread.h"

namespace gpuvm::hooks::cuda {
namespace {

constinit os::Mutex mutex(os::Rank::contexts);
constinit std::array<ProgramContext, 128> contexts{};
constinit std::atomic<size_t> ever_used = 0;

ProgramContext* find(Context handle) {
  for (ProgramContext& context : all_contexts())
    if (context.handle == handle) return &context;
  return nullptr;
}

void note_device(int device) {
  engine::note_device(device_has(device, is_integrated));
  if (settings.policy == Policy::automatic && device_has(device, reaches_ordinary_memory) &&
      !engine::kernels_reach_host_memory.exchange(true))
    for_each_entry(Range::everything(), [](const ArrayEntry& entry) {
      if (!entry.linked) release(entry.bytes);
    });
}

ProgramContext* add(Context handle) {
  int device = 0;
  if (cu.cuCtxGetDevice(&device) != success) return nullptr;
  note_device(device);
  const os::Locked locked(mutex);
  if (ProgramContext* const known = find(handle)) return known;
  ProgramContext* context = find(nullptr);
  if (!context && ever_used < contexts.size()) context = &contexts[ever_used++];
  if (context) context->device = device, context->handle = handle;
  return context;
}

}  // namespace

bool ProgramContext::hold() {
  constexpr uint64_t patience_ns = 2'000'000;
  while (is_held.exchange(1)) os::sleep_while(is_held, 1);
  for (const uint64_t deadline = os::now_ns() + patience_ns; enqueuers; os::yield())
    if (os::now_ns() > deadline) return let_go(), false;
  return true;
}

void ProgramContext::let_go() {
  is_held = 0;
  os::wake(is_held);
}

ProgramContext* current_context() {
  Context handle = nullptr;
  if (cu.cuCtxGetCurrent(&handle) != success || !handle) return nullptr;
  ProgramContext* const known = find(handle);
  return known ? known : add(handle);
}

std::span<ProgramContext> all_contexts() { return {contexts.data(), ever_used}; }

Enqueuing::Enqueuing(ProgramContext* context) : context_(context) {
  if (!context) return;
  for (++context->enqueuers; context->is_held; ++context->enqueuers) {
    --context->enqueuers;
    os::sleep_while(context->is_held, 1);
  }
}

}  // namespace gpuvm::hooks::cuda

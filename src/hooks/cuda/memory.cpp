// The functions that pin, free and count memory.
#include "device/cuda/device_wait.h"
#include "engine/tracking.h"
#include "hooks/cuda/call.h"
#include "hooks/cuda/linked_results.h"
#include "hooks/handle_map.h"
#include "os/process.h"

namespace gpuvm::hooks::cuda {
namespace {

constinit HandleMap<Range> registered;

void end_registration(const void* first) {
  Range ended;
  registered.update(first, [&](const Range& bytes) { return ended = bytes, false; });
  engine::end_sharing(ended);
}

void fetch_results_of_allocation(Address address) {
  if (!linked_array_count) return;
  if (const Memory memory(address); memory.type == MemoryType::device) fetch_results_in(memory.allocation);
}

}  // namespace

// (first, bytes, flags). Kernels can reach the pages until they are unregistered.
int register_memory(Call& call) {
  const Range bytes = Range::of(call.pointer<void>(0), call[1]);
  engine::begin_sharing(bytes);
  const int error = call.forward();
  if (error != success) return engine::end_sharing(bytes), error;
  end_registration(bytes.data());  // one that ended with its context
  registered.add(bytes.data(), bytes);
  return error;
}

int unregister_memory(Call& call) {
  const void* const first = call.pointer<void>(0);
  const DeviceWait waiting;
  const int error = call.forward();
  if (error == success) end_registration(first);
  return error;
}

int free_and_wait(Call& call) {
  fetch_results_of_allocation(call[0]);
  const DeviceWait waiting;
  return call.forward();
}

int free_in_stream(Call& call) {
  fetch_results_of_allocation(call[0]);
  return call.forward();
}

// (first, bytes)
int unmap_memory(Call& call) {
  if (linked_array_count) fetch_results_in(Range::of(call.pointer<void>(0), call[1]));
  return call.forward();
}

// (free, total). Shadows yield, so a program that sizes its work by this gets what it would have.
int report_free_memory(Call& call) {
  const ProgramContext* const context = front_end ? current_context() : nullptr;
  const auto shadow_bytes = [&] { return context ? front_end.load()->shadow_bytes_on(context->device) : 0; };
  const size_t before = shadow_bytes();
  const int error = pass(call);
  if (auto* const free = call.pointer<size_t>(0); error == success && free)
    *free += std::min(before, shadow_bytes());
  return error;
}

}  // namespace gpuvm::hooks::cuda

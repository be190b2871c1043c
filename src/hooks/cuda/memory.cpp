// The functions that free and count memory.
#include "hooks/cuda/call.h"
#include "hooks/cuda/linked_results.h"
#include "os/process.h"
#include "os/thread.h"

namespace gpuvm::hooks::cuda {
namespace {

void fetch_results_of_allocation(Address address) {
  if (!linked_array_count) return;
  if (const Memory memory(address); memory.type == MemoryType::device) fetch_results_in(memory.allocation);
}

}  // namespace

int free_and_wait(Call& call) {
  fetch_results_of_allocation(call[0]);
  ProgramContext* const context = linked_array_count ? current_context() : nullptr;
  if (!context) return call.forward();
  // The driver waits for the device with a lock held, which a host function that touches a linked array needs.
  const DriverScope in_driver;
  const bool holds = context->hold();
  while (context->host_functions && !has_failed()) os::pause_after(0);
  const int error = call.forward();
  if (holds) context->let_go();
  return error;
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

// Pinned memory: the driver's own, and what the program registers.
#include "memory.h"
#include "mock_gpu/dma.h"

namespace mock {

extern "C" {

bool mock_cuda_can_pin() { return mock_gpu::dma::is_available(); }

int cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  TRY(try_unsafe_call_in_context());
  const std::shared_ptr<char> view = new_bytes(bytes);
  if (!view) return out_of_memory;
  TRY(answer(memory, view.get()));
  return add_region({Region::Kind::pinned, reinterpret_cast<Address>(view.get()), bytes, view}), success;
}

int cuMemAllocHost_v2(void** memory, size_t bytes) { return cuMemHostAlloc(memory, bytes, 0); }

int cuMemFreeHost(Address memory) {
  TRY(try_unsafe_call_in_context());
  return !memory || remove_region_when_idle(memory, Region::Kind::pinned) ? success : invalid_value;
}

int cuMemHostRegister_v2(const char* first, size_t bytes, unsigned) {
  TRY(try_unsafe_call_in_context());
  if (!first || bytes == 0) return invalid_value;
  const std::optional<unsigned> pin = mock_gpu::dma::pin(first, bytes);
  if (!pin) return out_of_memory;
  Region region{Region::Kind::registered, reinterpret_cast<Address>(first), bytes, nullptr};
  region.pin = *pin;
  region.claim = {nullptr, [number = *pin](void*) { mock_gpu::dma::unpin(number); }};
  return add_region(std::move(region)) ? success : already_registered;
}

int cuMemHostUnregister(Address first) {
  TRY(try_unsafe_call_in_context());
  return remove_region_when_idle(first, Region::Kind::registered) ? success : not_registered;
}

int cuMemHostGetDevicePointer_v2(Address* address, Address memory, unsigned) {
  TRY(try_context());
  return region_at(memory) ? answer(address, memory) : invalid_value;
}

}  // extern "C"

}  // namespace mock

// Device memory. It cannot be touched by the host. Only the address that cuMemFree freed last is reused.
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "machine.h"
#include "mock_gpu/dma.h"

namespace mock {
namespace {

struct Allocation {
  int device;
  uint64_t id;
  std::vector<char> bytes;
};

constexpr char garbage = 0x5a;

std::mutex mutex;
auto& allocations = *new std::map<Address, Allocation>;  // outlives exit handlers
Address next_address = Address{1} << 47, freed_address = 0;
uint64_t last_id = 0;
auto& pins = *new std::map<const char*, std::pair<const char*, unsigned>>;  // their ends and numbers

std::optional<unsigned> pin_of(const char* first, size_t bytes) {
  const std::lock_guard lock(mutex);
  for (const auto& [begin, pin] : pins)
    if (begin <= first && first + bytes <= pin.first) return pin.second;
  return {};
}

// With the lock.
auto allocation_at(Address address) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return allocations.end();
  --found;
  return address - found->first < found->second.bytes.size() ? found : allocations.end();
}

int free_now(Address address) {
  const std::lock_guard lock(mutex);
  return allocations.erase(address) ? success : invalid_value;
}

int allocate(Address* address, size_t bytes) {
  if (bytes > size_t{1} << 30) return out_of_memory;
  const std::lock_guard lock(mutex);
  *address = freed_address ? std::exchange(freed_address, 0)
                           : std::exchange(next_address, next_address + (Address{1} << 31));
  allocations.emplace(*address, Allocation{current()->device, ++last_id, std::vector<char>(bytes, garbage)});
  return success;
}

int try_unsafe_call_in_context() { return current() ? try_unsafe_call() : invalid_context; }

}  // namespace

void free_all(int device) {
  const std::lock_guard lock(mutex);
  std::erase_if(allocations, [&](const auto& entry) { return entry.second.device == device; });
}

char* resolve(Address address, size_t bytes) {
  const std::lock_guard lock(mutex);
  const auto found = allocation_at(address);
  if (found != allocations.end() && address - found->first + bytes <= found->second.bytes.size())
    return &found->second.bytes[address - found->first];
  fprintf(stderr, "mock CUDA: %zu bytes at %llx are not in an allocation\n", bytes, address);
  abort();
}

extern "C" {

int cuMemAlloc_v2(Address* address, size_t bytes) {
  if (const int error = try_unsafe_call_in_context()) return error;
  return allocate(address, bytes);
}

int cuMemFree_v2(Address address) {
  if (const int error = try_unsafe_call_in_context()) return error;
  if (const int error = free_now(address)) return error;
  const std::lock_guard lock(mutex);
  freed_address = address;
  return success;
}

int cuMemPoolCreate(Context** pool, const void*) { return *pool = current(), success; }
int cuMemPoolSetAttribute(Context*, int, void*) { return success; }

int cuMemAllocFromPoolAsync(Address* address, size_t bytes, Context* pool, Stream* stream) {
  stream->check();
  return pool == current() ? cuMemAlloc_v2(address, bytes) : invalid_handle;
}

int cuMemFreeAsync(Address address, Stream* stream) {
  return enqueue(stream, [=] { free_now(address); });
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  if (const int error = try_unsafe_call_in_context()) return error;
  return (*memory = calloc(bytes, 1)) ? success : out_of_memory;
}

int cuMemFreeHost(void* memory) { return free(memory), try_unsafe_call(); }

int cuMemHostRegister_v2(char* first, size_t bytes, unsigned) {
  if (const int error = try_unsafe_call_in_context()) return error;
  const std::optional<unsigned> pin = mock_gpu::dma::pin(first, bytes);
  const std::lock_guard lock(mutex);
  if (pin) pins[first] = {first + bytes, *pin};
  return pin ? success : out_of_memory;
}

int cuMemHostUnregister(char* first) {
  if (const int error = try_unsafe_call_in_context()) return error;
  const std::lock_guard lock(mutex);
  const auto pin = pins.extract(first);
  if (pin) mock_gpu::dma::unpin(pin.mapped().second);
  return pin ? success : invalid_value;
}

// Leaves the values alone for an address that it does not know.
int cuPointerGetAttributes(unsigned count, const int* names, void** values, Address address) {
  const std::lock_guard lock(mutex);
  const auto found = allocation_at(address);
  for (unsigned index = 0; index < count && found != allocations.end(); ++index) {
    switch (names[index]) {
      case 2: *static_cast<unsigned*>(values[index]) = 2; break;  // the kind: device memory
      case 7: *static_cast<uint64_t*>(values[index]) = found->second.id; break;
      case 9: *static_cast<int*>(values[index]) = found->second.device; break;
      case 11: *static_cast<Address*>(values[index]) = found->first; break;
      case 12: *static_cast<size_t*>(values[index]) = found->second.bytes.size(); break;
      default: return invalid_value;
    }
  }
  return success;
}

int cuMemcpyHtoDAsync_v2(Address to, const char* from, size_t bytes, Stream* stream) {
  if (const auto pin = pin_of(from, bytes))
    return enqueue(stream, [=] { mock_gpu::dma::read(*pin, from, resolve(to, bytes), bytes); });
  return enqueue(stream, [=] { memcpy(resolve(to, bytes), from, bytes); });
}

int cuMemcpyDtoHAsync_v2(char* to, Address from, size_t bytes, Stream* stream) {
  if (const auto pin = pin_of(to, bytes))
    return enqueue(stream, [=] { mock_gpu::dma::write(*pin, to, resolve(from, bytes), bytes); });
  return enqueue(stream, [=] { memcpy(to, resolve(from, bytes), bytes); });
}

int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
  return enqueue(stream, [=] { memmove(resolve(to, bytes), resolve(from, bytes), bytes); });
}

int cuMemcpyPeerAsync(Address to, Context*, Address from, Context*, size_t bytes, Stream* stream) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

}  // extern "C"

}  // namespace mock

// All memory that the driver knows of, in one address space. Anything else is ordinary memory.
#pragma once

#include <optional>

#include "machine.h"

namespace mock {

// Above all that the host can map, so it cannot touch device memory.
constexpr Address first_device_address = Address{1} << 47;

struct Region {
  enum class Kind : uint8_t { device, managed, pinned, registered };

  // Both go around the page tables if the memory is registered.
  void read(Address first, char* into, size_t count) const;
  void write(Address first, const char* from, size_t count) const;
  bool covers(Address first, size_t count) const;

  Kind kind;
  Address begin;
  size_t bytes;
  std::shared_ptr<char> view;  // null if it is registered
  Context* context = current();
  int device = context ? context->device : 0;
  bool is_from_pool = false;  // it then shows no context
  uint64_t id = 0;
  unsigned pin = 0;
  std::shared_ptr<void> claim{};                                 // ends with the region
  std::function<bool(Address first, size_t count)> is_mapped{};  // only of reserved addresses
};

using RegionPointer = std::shared_ptr<const Region>;

// False if it overlaps another.
bool add_region(Region region);
RegionPointer region_at(Address address);
bool remove_region(Address begin, Region::Kind kind);
// As the calls that free memory do: it first waits for all kernels and host functions, with the context's lock.
bool remove_region_when_idle(Address begin, Region::Kind kind);
void remove_regions_of(const Context* context);

Address unused_device_address(size_t bytes);

// Large ones are mapped, or gpuvm would serve them from its pool.
std::shared_ptr<char> new_bytes(size_t count);

// Each device's, in bytes. MOCK_CUDA_MEMORY_MIB sets the total.
size_t total_memory();
size_t free_memory(int device);
bool try_taking_memory(int device, size_t bytes);
void give_back_memory(int device, size_t bytes);

// Gives back the released memory whose last exported descriptor has been closed.
void collect_exported_memory();

// Its rows lie end to end in device memory.
struct Array {
  Address address;
  size_t row_bytes, rows;
};

}  // namespace mock

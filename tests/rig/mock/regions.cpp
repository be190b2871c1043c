// The map of addresses, and what the driver says of a pointer.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "memory.h"
#include "mock_gpu/dma.h"

namespace mock {
namespace {

std::mutex regions_mutex;
auto& regions = *new std::map<Address, RegionPointer>;  // outlives exit handlers
uint64_t last_id = 0;

template <class Value>
int put(void* place, Value value) {
  return answer(static_cast<Value*>(place), value);
}

int tell_attribute(const Region* region, Address address, PointerAttribute name, void* place) {
  const bool on_host = region && (region->kind == Region::Kind::pinned || !region->view);
  switch (name) {
    case owning_context: return put(place, region && !region->is_from_pool ? region->context : nullptr);
    case memory_type: return put(place, !region ? no_memory : on_host ? host_memory : device_memory);
    case device_pointer: return put(place, region ? address : 0);
    case host_pointer: return put(place, address < first_device_address ? address : 0);
    case buffer_id: return put(place, region ? region->id : 0);
    case is_managed: return put<unsigned>(place, region && region->kind == Region::Kind::managed);
    case device_ordinal: return put(place, region ? region->device : -2);
    case range_start: return region ? put(place, region->begin) : success;
    case range_size: return region ? put(place, region->bytes) : success;
  }
  return invalid_value;
}

}  // namespace

void Region::read(Address first, char* into, size_t count) const {
  if (view)
    memmove(into, view.get() + (first - begin), count);
  else
    mock_gpu::dma::read(pin, reinterpret_cast<const char*>(first), into, count);
}

void Region::write(Address first, const char* from, size_t count) const {
  if (view)
    memmove(view.get() + (first - begin), from, count);
  else
    mock_gpu::dma::write(pin, reinterpret_cast<const char*>(first), from, count);
}

bool Region::covers(Address first, size_t count) const {
  return count <= bytes - (first - begin) && (!is_mapped || is_mapped(first, count));
}

bool add_region(Region region) {
  const auto added = std::make_shared<Region>(std::move(region));
  const std::lock_guard lock(regions_mutex);
  auto before = regions.lower_bound(added->begin + added->bytes);
  if (before != regions.begin() && (--before, before->first + before->second->bytes > added->begin))
    return false;
  added->id = ++last_id;
  regions[added->begin] = added;
  return true;
}

RegionPointer region_at(Address address) {
  const std::lock_guard lock(regions_mutex);
  auto found = regions.upper_bound(address);
  if (found == regions.begin()) return nullptr;
  --found;
  return address - found->first < found->second->bytes ? found->second : nullptr;
}

bool remove_region(Address begin, Region::Kind kind) {
  const RegionPointer region = region_at(begin);  // ends after the lock
  const std::lock_guard lock(regions_mutex);
  return region && region->kind == kind && regions.erase(begin);
}

bool remove_region_when_idle(Address begin, Region::Kind kind) {
  const RegionPointer region = region_at(begin);
  if (!region || region->begin != begin || region->kind != kind || !region->context) return false;
  const ContextLock lock(region->context->calls_mutex);
  region->context->wait_until_idle();
  return remove_region(begin, kind);
}

void remove_regions_of(const Context* context) {
  std::vector<RegionPointer> removed;  // likewise
  const std::lock_guard lock(regions_mutex);
  for (const auto& [begin, region] : regions)
    if (region->context == context) removed.push_back(region);
  for (const RegionPointer& region : removed) regions.erase(region->begin);
}

Address unused_device_address(size_t bytes) {
  constexpr Address spacing = Address{1} << 31;
  static std::atomic<Address> next = first_device_address;
  return next.fetch_add((bytes / spacing + 1) * spacing);
}

std::shared_ptr<char> new_bytes(size_t count) {
  if (count < 128 << 10) return {static_cast<char*>(calloc(count, 1)), free};
  void* pages = mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<char*>(pages), [count](char* first) { munmap(first, count); }};
}

extern "C" {

int cuPointerGetAttributes(unsigned count, const PointerAttribute* names, void** values, Address address) {
  TRY(try_driver());
  RegionPointer region = region_at(address);
  if (region && !region->covers(address, 1)) region = nullptr;
  for (unsigned index = 0; index < count; ++index)
    TRY(tell_attribute(region.get(), address, names[index], values[index]));
  return success;
}

// Unlike the plural, it refuses ordinary memory.
int cuPointerGetAttribute(void* value, PointerAttribute name, Address address) {
  TRY(try_driver());
  return region_at(address) ? cuPointerGetAttributes(1, &name, &value, address) : invalid_value;
}

}  // extern "C"

}  // namespace mock

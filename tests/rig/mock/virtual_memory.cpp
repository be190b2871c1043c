// Memory that is created, mapped and exported in separate steps. It is a memfd, so another process can import
// it, and it belongs to no context.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <string>

#include "memory.h"

namespace mock {
namespace {

constexpr size_t granule = 2 << 20;

struct Backing {
  int file, device;
  size_t bytes;
  bool is_exportable, is_imported;
};

using Handle = std::shared_ptr<const Backing>;

struct Mapping {
  size_t bytes;
  Handle backing;
  bool is_accessible = false;
};

std::mutex mappings_mutex, released_mutex;
auto& mappings = *new std::map<Address, Mapping>;  // both outlive exit handlers
auto& released = *new std::vector<Backing>;

Handle* new_handle(const Backing& backing) {
  return new Handle(new Backing(backing), [](const Backing* unused) {
    const std::unique_ptr<const Backing> owner(unused);
    const std::lock_guard lock(released_mutex);
    released.push_back(*unused);
  });
}

// Whether mappings fill the range, and `visit` is true of each.
template <class Visit>
bool all_mappings(Address first, size_t bytes, Visit visit) {
  const std::lock_guard lock(mappings_mutex);
  auto found = mappings.upper_bound(first);
  if (found == mappings.begin()) return false;
  --found;
  for (Address next = first; next < first + bytes; ++found) {
    if (found == mappings.end() || next - found->first >= found->second.bytes || !visit(found->second))
      return false;
    next = found->first + found->second.bytes;
  }
  return true;
}

bool map_view(char* place, size_t bytes, int file) {
  return (file < 0 ? mmap(place, bytes, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                   : mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED, file, 0)) == place;
}

// Null unless these are whole granules of one reservation.
char* view_of(Address first, size_t bytes) {
  const RegionPointer region = region_at(first);
  if (!region || !region->is_mapped || (first | bytes) % granule ||
      first + bytes > region->begin + region->bytes)
    return nullptr;
  return region->view.get() + (first - region->begin);
}

// Exporting and releasing still work after a kernel has failed.
int try_healthy_driver() {
  TRY(try_driver());
  return sticky_error;
}

}  // namespace

// Each exported descriptor holds a shared lock on the file.
void collect_exported_memory() {
  const std::lock_guard lock(released_mutex);
  std::erase_if(released, [](const Backing& backing) {
    if (!backing.is_imported && flock(backing.file, LOCK_EX | LOCK_NB) != 0) return false;
    if (!backing.is_imported) give_back_memory(backing.device, backing.bytes);
    return close(backing.file), true;
  });
}

extern "C" {

int cuMemGetAllocationGranularity(size_t* bytes, const AllocationProperties*, int) {
  return answer(bytes, granule);
}

int cuMemCreate(Handle** handle, size_t bytes, const AllocationProperties* properties, uint64_t) {
  TRY(try_healthy_driver());
  if (!handle || !properties || bytes == 0 || bytes % granule) return invalid_value;
  const int device = properties->location.id;
  if (device < 0 || device >= device_count) return invalid_device;
  if (!try_taking_memory(device, bytes)) return out_of_memory;
  const int file = memfd_create("mock CUDA memory", MFD_CLOEXEC);
  if (file < 0) return give_back_memory(device, bytes), out_of_memory;
  if (ftruncate(file, static_cast<off_t>(bytes)) != 0) die("a memfd cannot grow");
  return answer(handle,
                new_handle({file, device, bytes, properties->handle_types == descriptor_handle, false}));
}

int cuMemRelease(Handle* handle) {
  TRY(try_driver());
  delete handle;
  return collect_exported_memory(), success;
}

int cuMemExportToShareableHandle(int* descriptor, const Handle* handle, int type, uint64_t) {
  TRY(try_driver());
  if (!descriptor || !handle || type != descriptor_handle || !(*handle)->is_exportable) return invalid_value;
  *descriptor = open(("/proc/self/fd/" + std::to_string((*handle)->file)).c_str(), O_RDWR | O_CLOEXEC);
  return *descriptor >= 0 && flock(*descriptor, LOCK_SH) == 0 ? success : out_of_memory;
}

int cuMemImportFromShareableHandle(Handle** handle, intptr_t descriptor, int type) {
  TRY(try_healthy_driver());
  if (!handle || type != descriptor_handle) return invalid_value;
  const int file = fcntl(static_cast<int>(descriptor), F_DUPFD_CLOEXEC, 0);
  if (file < 0) return invalid_value;
  return answer(handle, new_handle({file, 0, static_cast<size_t>(lseek(file, 0, SEEK_END)), true, true}));
}

int cuMemAddressReserve(Address* address, size_t bytes, size_t, Address, uint64_t) {
  TRY(try_healthy_driver());
  if (!address || bytes == 0 || bytes % granule) return invalid_value;
  void* const pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return out_of_memory;
  const std::shared_ptr<char> view(static_cast<char*>(pages), [bytes](char* first) { munmap(first, bytes); });
  Region region{Region::Kind::device, *address = unused_device_address(bytes), bytes, view};
  region.context = nullptr;
  region.is_mapped = [](Address first, size_t count) {
    return all_mappings(first, count, [](const Mapping& mapping) { return mapping.is_accessible; });
  };
  return add_region(std::move(region)), success;
}

int cuMemAddressFree(Address address, size_t bytes) {
  TRY(try_driver());
  return view_of(address, bytes) && remove_region(address, Region::Kind::device) ? success : invalid_value;
}

int cuMemMap(Address address, size_t bytes, size_t offset, const Handle* handle, uint64_t) {
  TRY(try_healthy_driver());
  char* const view = view_of(address, bytes);
  if (!view || !handle || offset != 0 || bytes != (*handle)->bytes) return invalid_value;
  if (!map_view(view, bytes, (*handle)->file)) return out_of_memory;
  const std::lock_guard lock(mappings_mutex);
  return mappings.emplace(address, Mapping{bytes, *handle}).second ? success : invalid_value;
}

int cuMemSetAccess(Address address, size_t bytes, const AccessRight* rights, size_t count) {
  TRY(try_healthy_driver());
  if (!rights || count == 0) return invalid_value;
  const auto allow = [&](Mapping& mapping) { return mapping.is_accessible = rights->flags != 0, true; };
  return all_mappings(address, bytes, allow) ? success : invalid_value;
}

// It waits for no stream.
int cuMemUnmap(Address address, size_t bytes) {
  TRY(try_driver());
  char* const view = view_of(address, bytes);
  if (!view || !map_view(view, bytes, -1)) return invalid_value;
  const std::lock_guard lock(mappings_mutex);
  mappings.erase(mappings.lower_bound(address), mappings.lower_bound(address + bytes));
  return success;
}

}  // extern "C"

}  // namespace mock

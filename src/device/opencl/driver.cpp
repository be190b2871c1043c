#include "device/opencl/driver.h"

#include <atomic>
#include <cstring>

#include "os/file.h"
#include "os/mappings.h"

namespace gpuvm::opencl {
namespace {

// Since cl_khr_icd 2.0, this in a table's first entry tells the loader to use a table of its own instead.
constexpr uintptr_t own_table_tag = 0x4f50454e434c3331;

constinit std::array<Driver, Driver::max_count> drivers{};
constinit std::atomic<size_t> driver_count = 0;

// A table is only as long as the platform's version requires. 0 for a version that is too old.
size_t table_bytes_of(cl_platform_id platform) {
  std::array<char, 1024> version{};
  table_of(platform)->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, version.size() - 1, version.data(),
                                        nullptr);
  constexpr std::string_view prefix = "OpenCL ";
  std::string_view text(version.data() + prefix.size(), 8);
  const uint64_t major = os::take_number(text, 10);
  text.remove_prefix(std::min<size_t>(text.size(), 1));
  const uint64_t number = 10 * major + os::take_number(text, 10);
  if (number >= 30) return offsetof(Api, clSetContextDestructorCallback) + sizeof(void*);
  if (number >= 22) return offsetof(Api, clCreateBufferWithProperties);
  if (number >= 21) return offsetof(Api, clSetProgramReleaseCallback);
  if (number >= 20) return offsetof(Api, clGetKernelSubGroupInfoKHR);
  return number >= 12 ? offsetof(Api, clGetDeviceIDsFromD3D11KHR) : 0;
}

}  // namespace

bool Driver::patch(const Api& wanted) const {
  // The table may be read-only data, and may straddle its end.
  const Range bytes = Range::of(table, table_bytes);
  const std::optional<os::Mapping> before[] = {os::mapping_at(bytes.begin), os::mapping_at(bytes.end - 1)};
  const Range pages = bytes.outer(os::page_size());
  if (!before[0] || !before[1] || !os::protect(pages, os::Protection::read_write)) return false;

  std::array<uintptr_t, sizeof(Api) / sizeof(uintptr_t)> entries;
  memcpy(entries.data(), &wanted, sizeof wanted);
  if (entries[0] == own_table_tag)
    entries[0] = entries[offsetof(Api, clUnloadCompiler) / sizeof(uintptr_t)] = 0;
  auto* live = reinterpret_cast<std::atomic<uintptr_t>*>(table);  // other threads may be calling through it
  for (size_t entry = 0; entry < table_bytes / sizeof(uintptr_t); ++entry)
    if (live[entry]) live[entry] = entries[entry];

  return std::all_of(std::begin(before), std::end(before), [&](const auto& mapping) {
    return os::protect(pages.clip(mapping->pages), mapping->protection);
  });
}

const Driver* adopt_driver(cl_platform_id platform) {
  const size_t table_bytes = table_bytes_of(platform);
  if (!table_bytes || driver_count == drivers.size()) return nullptr;
  Driver& driver = drivers[driver_count];
  driver = {table_of(platform), table_bytes, driver_count, {}};
  memcpy(&driver.original, driver.table, table_bytes);
  ++driver_count;
  return &driver;
}

const Driver& driver_at(size_t index) { return drivers[index]; }

const Driver* find_driver(const void* object) {
  const Api* table = table_of(object);
  for (const Driver& driver : std::span(drivers.data(), driver_count))
    if (driver.table == table) return &driver;
  return nullptr;
}

}  // namespace gpuvm::opencl

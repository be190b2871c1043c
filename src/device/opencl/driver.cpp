#include "device/opencl/driver.h"

#include <atomic>
#include <cstring>

#include "device/opencl/entry_names.h"
#include "os/file.h"
#include "os/mappings.h"

namespace gpuvm::opencl {
namespace {

// In a table's entries for clGetPlatformIDs and clUnloadCompiler.
constexpr uintptr_t own_table_tag = 0x4f50454e434c3331;

constinit std::array<Driver, Driver::max_count> drivers{};
constinit std::atomic<size_t> driver_count = 0;

template <class Result, class... Arguments>
Result unsupported([[maybe_unused]] Arguments... arguments) {
  const auto report = []<class Argument>([[maybe_unused]] Argument argument) {
    if constexpr (std::is_same_v<Argument, cl_int*>)
      if (argument) *argument = CL_INVALID_OPERATION;
  };
  if constexpr (std::is_pointer_v<Result>) return (report(arguments), ...), nullptr;
  if constexpr (std::is_same_v<Result, cl_int>) return CL_INVALID_OPERATION;
}

template <class Result, class... Arguments>
void supply(Result (*&entry)(Arguments...), void* offered) {
  entry = offered ? reinterpret_cast<Result (*)(Arguments...)>(offered) : unsupported<Result, Arguments...>;
}

// False if the driver keeps even its basic functions where they cannot be found.
bool fill_gaps(Api& table, cl_platform_id platform) {
  constexpr const char* finder_name = "clIcdGetFunctionAddressForPlatformKHR";
  void* finder =
      table.clGetExtensionFunctionAddress ? table.clGetExtensionFunctionAddress(finder_name) : nullptr;
  if (!finder && table.clGetExtensionFunctionAddressForPlatform)
    finder = table.clGetExtensionFunctionAddressForPlatform(platform, finder_name);
  if (!finder && !(table.clGetPlatformInfo && table.clCreateContext)) return false;
  const auto find = [&](const char* name) {
    return finder ? reinterpret_cast<void* (*)(cl_platform_id, const char*)>(finder)(platform, name) : nullptr;
  };
#define SUPPLY(name) \
  if (!table.name) supply(table.name, find(#name));
  GPUVM_OPENCL_ENTRIES(SUPPLY)
#undef SUPPLY
  return true;
}

constexpr size_t whole_table_bytes = offsetof(Api, clSetContextDestructorCallback) + sizeof(void*);

// A table is only as long as the platform's version requires. 0 for a version that is too old.
size_t table_bytes_of(cl_platform_id platform, const Api& table) {
  std::array<char, 1024> version{};
  if (!table.clGetPlatformInfo) return 0;
  table.clGetPlatformInfo(platform, CL_PLATFORM_VERSION, version.size() - 1, version.data(), nullptr);
  constexpr std::string_view prefix = "OpenCL ";
  std::string_view text(version.data() + prefix.size(), 8);
  const uint64_t major = os::take_number(text, 10);
  text.remove_prefix(std::min<size_t>(text.size(), 1));
  const uint64_t number = 10 * major + os::take_number(text, 10);
  if (number >= 30) return whole_table_bytes;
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

  std::array<uintptr_t, sizeof(Api) / sizeof(uintptr_t)> entries, originals;
  memcpy(entries.data(), &wanted, sizeof wanted);
  memcpy(originals.data(), &original, sizeof original);
  if (entries[0] == own_table_tag)
    entries[0] = entries[offsetof(Api, clUnloadCompiler) / sizeof(uintptr_t)] = 0;
  auto* live = reinterpret_cast<std::atomic<uintptr_t>*>(table);      // other threads may be calling through it
  for (size_t entry = table_bytes / sizeof(uintptr_t); entry-- > 0;)  // the tag last
    if (originals[entry]) live[entry] = entries[entry];

  return std::all_of(std::begin(before), std::end(before), [&](const auto& mapping) {
    return os::protect(pages.clip(mapping->pages), mapping->protection);
  });
}

bool loader_keeps_own_table(cl_platform_id platform) {
  return reinterpret_cast<uintptr_t>(table_of(platform)->clGetPlatformIDs) == own_table_tag;
}

const Driver* adopt_driver(cl_platform_id platform) {
  if (driver_count == drivers.size()) return nullptr;
  Driver& driver = drivers[driver_count];
  driver = {table_of(platform), whole_table_bytes, driver_count, {}};
  if (loader_keeps_own_table(platform)) {
    memcpy(&driver.original, driver.table, whole_table_bytes);
    if (!fill_gaps(driver.original, platform) || !table_bytes_of(platform, driver.original)) return nullptr;
  } else {
    driver.table_bytes = table_bytes_of(platform, *driver.table);
    if (!driver.table_bytes) return nullptr;
    memcpy(&driver.original, driver.table, driver.table_bytes);
  }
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

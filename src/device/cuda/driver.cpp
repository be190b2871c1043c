#include "device/cuda/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "os/symbols.h"

namespace gpuvm::cuda {
namespace {

os::Object open(const char* path, int flags) {
  void* const library =
      reinterpret_cast<decltype(&dlopen)>(os::libc_symbol("dlopen"))(path, flags | RTLD_LAZY | RTLD_NODELETE);
  return library ? os::wait_for_object_at(address_of(static_cast<link_map*>(library)->l_ld)) : os::Object{};
}

}  // namespace

os::Object loaded_driver() {
  static constinit std::atomic<uint64_t> loads_without_it = 0;
  const uint64_t loads = os::loads_so_far();
  if (loads == loads_without_it) return {};
  bool is_there = false;
  os::for_each_object([&](const os::Object& object) {
    const std::string_view path = object.name;
    is_there |= std::string_view(object.name + (path.rfind('/') + 1)).starts_with("libcuda.so");
  });
  if (!is_there) loads_without_it = loads;
  return is_there ? open(driver_name, RTLD_NOLOAD) : os::Object{};
}

os::Object load_driver(const char* path) { return open(path, 0); }

bool find_functions(const os::Object& driver) {
  const os::DynamicSymbols symbols = driver.symbols();
  bool complete = true;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(symbols.address_of(symbols.find(name)));
    complete &= function != nullptr;
  };
#define GPUVM_FIND(name, version, parameters) find(cu.name, #name version);
  GPUVM_CUDA_NEWER_FUNCTIONS(GPUVM_FIND)
  complete = true;
  GPUVM_CUDA_FUNCTIONS(GPUVM_FIND)
#undef GPUVM_FIND
  return complete;
}

bool has_failed() {
  size_t free = 0, total = 0;
  return cu.cuMemGetInfo(&free, &total) != success;
}

bool device_has(int id, DeviceAttribute attribute) {
  int value = 0;
  return cu.cuDeviceGetAttribute(&value, attribute, id) == success && value;
}

Memory::Memory(Address address) {
  size_t size = 0;
  std::array names{memory_type, is_managed, device_ordinal, owning_context, range_start, range_size};
  std::array<void*, names.size()> values{
      &type, &managed, &device, static_cast<void*>(&context), &allocation.begin, &size};
  if (cu.cuPointerGetAttributes(names.size(), names.data(), values.data(), address) != success)
    type = MemoryType::unified;
  allocation.end = allocation.begin + size;
}

}  // namespace gpuvm::cuda

#include "preload/opencl/drivers.h"

#include <cstring>
#include <span>
#include <string_view>
#include <tuple>

#include "hooks/opencl/callbacks.h"
#include "hooks/opencl/reach.h"
#include "hooks/opencl/table.h"
#include "hooks/opencl/versions.h"
#include "hooks/unknown_call.h"
#include "memory/step_down.h"
#include "os/slots.h"
#include "preload/first_use.h"
#include "preload/opencl/command_stream.h"
#include "preload/opencl/contexts.h"
#include "stats/counters.h"

namespace gpuvm::preload {
namespace {

using opencl::Driver;

constexpr size_t max_libraries = 2 * Driver::max_count;

void* hook_extension(const char* name, void* function);

class ClFrontEnd final : public hooks::FrontEnd {
  engine::Outcome substitute(const hooks::Transfer& transfer) override {
    if (hooks::reach::kernels_may_wait_for_host && (!transfer.blocking || transfer.creates_buffer))
      return {false, Bypass::user_event};
    hooks::in_substitution = true;
    const engine::Outcome outcome = preload::substitute(transfer);
    hooks::in_substitution = false;
    return outcome;
  }
  void on_retain(cl_context context) override { note_retained(context); }
  void on_release(cl_context context) override { note_released(context); }
  // gpuvm may put markers in the queue.
  void on_new_queue(cl_device_id device) override { opencl::retain_permanently_on_pocl(device); }
  void on_new_memory(cl_mem memory, cl_context context) override { make_room_for(memory, context); }
  void* wrap_extension(const char* name, void* function) override { return hook_extension(name, function); }
};

void step_down_for_driver() {
  step_down(Level::staged, "a driver is older than OpenCL 1.2, or its calls cannot be seen",
            "Upgrade that driver, or do not use its devices.");
}

// For a driver that gets no hooks. It can be given no array until it has made a context.
template <class... Arguments>
struct UnhookedContextMaker {
  template <size_t slot>
  struct Thunk {
    static cl_context call(Arguments... arguments) {
      cl_context context = reinterpret_cast<decltype(&call)>(Stock::targets[slot].load())(arguments...);
      if (context) step_down_for_driver();
      return context;
    }
  };
  using Stock = os::Slots<Thunk, max_libraries>;
};

template <class... Arguments>
bool watch(cl_context (*&entry)(Arguments...)) {
  using Stock = UnhookedContextMaker<Arguments...>::Stock;
  if (!entry) return true;
  void* const thunk = Stock::wrap(Stock::unwrap(reinterpret_cast<void*>(entry)));
  entry = reinterpret_cast<cl_context (*)(Arguments...)>(thunk);
  return thunk;
}

bool watch_for_use(cl_platform_id platform) {
  if (opencl::loader_keeps_own_table(platform)) return false;
  Driver start{opencl::table_of(platform), offsetof(opencl::Api, clRetainContext), 0, {}};
  memcpy(&start.original, start.table, start.table_bytes);
  opencl::Api wanted = start.original;
  return watch(wanted.clCreateContext) && watch(wanted.clCreateContextFromType) && start.patch(wanted);
}

bool hook_platform(cl_platform_id platform) {
  static constinit ClFrontEnd front_end;
  const os::Locked locked(setup_mutex);
  if (!hooks::front_end) hooks::front_end = &front_end;
  return hooks::install(platform) || watch_for_use(platform);
}

// A driver's clIcdGetPlatformIDsKHR, through which the loader gets its first objects.
template <size_t slot>
struct PlatformLister {
  static cl_int call(cl_uint capacity, cl_platform_id* platforms, cl_uint* count);
};
using PlatformListers = os::Slots<PlatformLister, max_libraries>;

cl_int list_platforms(void* real, cl_uint capacity, cl_platform_id* platforms, cl_uint* count) {
  open_runtime();
  const DriverScope in_driver;
  const auto list = reinterpret_cast<decltype(&PlatformLister<0>::call)>(real);
  cl_uint found = 0;
  const cl_int error = list(capacity, platforms, count);
  if (error != CL_SUCCESS || !platforms || list(0, nullptr, &found) != CL_SUCCESS) return error;
  for (cl_platform_id platform : std::span(platforms, std::min(found, capacity)))
    if (!hook_platform(platform)) step_down_for_driver();
  return error;
}

template <size_t slot>
cl_int PlatformLister<slot>::call(cl_uint capacity, cl_platform_id* platforms, cl_uint* count) {
  return list_platforms(PlatformListers::targets[slot], capacity, platforms, count);
}

// A library's clGetExtensionFunctionAddress.
template <size_t slot>
struct ExtensionFinder {
  static void* call(const char* name);
};
using ExtensionFinders = os::Slots<ExtensionFinder, max_libraries>;

template <size_t slot>
void* ExtensionFinder<slot>::call(const char* name) {
  return hook_extension(name, reinterpret_cast<decltype(&call)>(ExtensionFinders::targets[slot].load())(name));
}

// An extension function that gpuvm knows nothing of may keep any pointer and change any buffer. Its arguments,
// like all of OpenCL's, are integers and pointers; words beyond the real ones are passed on unread.
constexpr size_t max_unknown_functions = 192;
constinit std::array<std::array<char, 64>, max_unknown_functions> unknown_names{};

template <size_t slot>
struct UnknownFunction {
  using W = uintptr_t;
  static W call(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l, W m, W n, W o, W p);
};
using UnknownFunctions = os::Slots<UnknownFunction, max_unknown_functions>;

[[gnu::noinline]] uintptr_t call_unknown(size_t slot, const std::array<uintptr_t, 16>& words) {
  hooks::versions::distrust_all();
  hooks::reach::kernels_may_wait_for_host = true;
  const hooks::UnknownCall any_memory(unknown_names[slot].data(), words);
  return std::apply(
      reinterpret_cast<decltype(&UnknownFunction<0>::call)>(UnknownFunctions::targets[slot].load()), words);
}

template <size_t slot>
uintptr_t UnknownFunction<slot>::call(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l, W m, W n, W o,
                                      W p) {
  return call_unknown(slot, {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p});
}

void* hook_unknown(std::string_view name, void* function) {
  void* hook = UnknownFunctions::wrap(function);
  if (!hook) return nullptr;
  const auto& targets = UnknownFunctions::targets;
  auto& stored = unknown_names[std::find(targets.begin(), targets.end(), function) - targets.begin()];
  std::copy_n(name.begin(), std::min(name.size(), stored.size() - 1), stored.begin());
  return hook;
}

// They take no array, and neither make nor change a queue or a memory object.
constexpr std::string_view harmless_extensions[] = {"clGetPlatformInfo",
                                                    "clGetICDLoaderInfoOCLICD",
                                                    "clGetGLContextInfoKHR",
                                                    "clCreateSubDevicesEXT",
                                                    "clRetainDeviceEXT",
                                                    "clReleaseDeviceEXT",
                                                    "clGetKernelSubGroupInfoKHR",
                                                    "clGetKernelSuggestedLocalWorkSizeKHR",
                                                    "clCreateProgramWithILKHR",
                                                    "clIcdGetFunctionAddressForPlatformKHR",
                                                    "clIcdSetPlatformDispatchDataKHR"};

void* hook_extension(const char* name, void* function) {
  if (!function || !name) return function;
  if (std::ranges::count(harmless_extensions, std::string_view(name))) return function;
  if (void* hook = hook_driver_symbol(name, function)) return hook;
  if (void* hook = hook_unknown(name, function)) return hook;
  step_down(Level::untouched, "the program looks up more extension functions than gpuvm can watch",
            "Report this.");
  return function;
}

}  // namespace

void* hook_driver_symbol(const char* name, void* symbol) {
  const std::string_view wanted = name;
  const bool is_finder = wanted == "clGetExtensionFunctionAddress";
  if (!is_finder && wanted != "clIcdGetPlatformIDsKHR") return nullptr;
  void* hook = is_finder ? ExtensionFinders::wrap(symbol) : PlatformListers::wrap(symbol);
  if (!hook)
    step_down(Level::staged, "there are too many OpenCL drivers to watch", "List fewer in OCL_ICD_VENDORS.");
  return hook;
}

}  // namespace gpuvm::preload

// The probe's calls to CUDA's driver. They go by name, so that building needs no toolkit.
#include <array>

#include "cli/messages.h"
#include "cli/optional_library.h"
#include "cli/probe/drivers.h"
#include "cli/probe/self_test.h"

namespace gpuvm::cli {
namespace {

void* cuda_driver() {
  static void* const driver = load_optional("libcuda.so.1");
  return driver;
}

// Each argument must have the size that the function expects.
template <class... Parameters>
int try_cuda(const char* name, Parameters... arguments) {
  void* function = cuda_driver() ? dlsym(cuda_driver(), name) : nullptr;
  if (!function) throw Failure(tool_failed, std::string("the CUDA driver has no ") + name);
  return reinterpret_cast<int (*)(Parameters...)>(function)(arguments...);
}

std::string describe_cuda_error(int error) {
  const char* text = nullptr;
  if (dlsym(cuda_driver(), "cuGetErrorString")) try_cuda("cuGetErrorString", error, &text);
  return "CUDA error " + std::to_string(error) + (text ? std::string(", ") + text : "");
}

template <class... Parameters>
void call_cuda(const char* name, Parameters... arguments) {
  if (const int error = try_cuda(name, arguments...))
    throw Failure(tool_failed, name + (" failed with " + describe_cuda_error(error)));
}

int cuda_device(int number) {
  int device = 0;
  call_cuda("cuDeviceGet", &device, number);
  return device;
}

Json describe_cuda_device(int device) {
  constexpr int integrated = 18, pageable_memory_access = 88, virtual_memory = 102, descriptor_handles = 103;
  // An old driver refuses to be asked about what it lacks.
  const auto has = [&](int attribute) {
    int value = 0;
    return try_cuda("cuDeviceGetAttribute", &value, attribute, device) == 0 && value != 0;
  };
  std::array<char, 256> name{};
  size_t memory = 0;
  call_cuda("cuDeviceGetName", name.data(), int{name.size() - 1}, device);
  call_cuda("cuDeviceTotalMem_v2", &memory, device);
  return {{"name", name.data()},
          {"memory", memory},
          {"shares_memory", has(integrated)},
          {"reaches_ordinary_memory", has(pageable_memory_access)},
          {"exports_memory", has(virtual_memory) && has(descriptor_handles)}};
}

// The tests' stand-in for the driver reads no PTX, and knows this kernel by its name and parameters.
constexpr const char* stir_ptx = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .entry stir(.param .u64 out, .param .u64 in, .param .u32 count, .param .u32 times) {
  .reg .u32 %index, %block, %size, %word, %left;
  .reg .u64 %array, %at;
  .reg .pred %done;
  mov.u32 %index, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %size, %ntid.x;
  mad.lo.u32 %index, %block, %size, %index;
  ld.param.u32 %size, [count]; setp.ge.u32 %done, %index, %size; @%done ret;
  ld.param.u64 %array, [in]; mad.wide.u32 %at, %index, 4, %array; ld.u32 %word, [%at];
  ld.param.u32 %left, [times];
again:
  mad.lo.u32 %word, %word, 5, 7;
  sub.u32 %left, %left, 1; setp.eq.u32 %done, %left, 0; @!%done bra again;
  ld.param.u64 %array, [out]; mad.wide.u32 %at, %index, 4, %array; st.u32 [%at], %word;
  ret;
})";

// The process ends with the test, so nothing is released.
class CudaArray final : public DeviceArray {
 public:
  explicit CudaArray(int device) {
    void *context = nullptr, *module = nullptr;
    call_cuda("cuDevicePrimaryCtxRetain", &context, device);
    call_cuda("cuCtxPushCurrent_v2", context);
    call_cuda("cuStreamCreate", &stream_, 0U);
    call_cuda("cuMemAlloc_v2", &address_, bytes);
    call_cuda("cuModuleLoadData", &module, stir_ptx);
    call_cuda("cuModuleGetFunction", &kernel_, module, "stir");
  }

  void upload(const uint32_t* from) override { finish("cuMemcpyHtoDAsync_v2", address_, from, bytes, stream_); }

  void stir() override {
    constexpr unsigned block = 256;
    unsigned count = words, times = 1;
    std::array<void*, 4> arguments{&address_, &address_, &count, &times};
    finish("cuLaunchKernel", kernel_, count / block, 1U, 1U, block, 1U, 1U, 0U, stream_, arguments.data(),
           nullptr);
  }

  void download(uint32_t* to) override { finish("cuMemcpyDtoHAsync_v2", to, address_, bytes, stream_); }

 private:
  template <class... Parameters>
  void finish(const char* name, Parameters... arguments) const {
    call_cuda(name, arguments...);
    call_cuda("cuStreamSynchronize", stream_);
  }

  void *stream_ = nullptr, *kernel_ = nullptr;
  uint64_t address_ = 0;
};

}  // namespace

Json cuda_inventory() {
  constexpr int stub_library = 34, no_device = 100;
  if (!cuda_driver()) return Json::object();
  const int error = try_cuda("cuInit", 0U);
  if (error == stub_library) return Json::object();  // the toolkit's, which is only for linking
  int version = 0, count = 0;
  call_cuda("cuDriverGetVersion", &version);
  Json found{{"driver", path_of(cuda_driver())}, {"version", version}, {"devices", Json::array()}};
  if (error && error != no_device) found["error"] = describe_cuda_error(error);
  if (!error) call_cuda("cuDeviceGetCount", &count);
  for (int number = 0; number < count; ++number)
    found["devices"].push_back(describe_cuda_device(cuda_device(number)));
  return found;
}

Json cuda_self_test(int device_number) {
  call_cuda("cuInit", 0U);
  CudaArray array(cuda_device(device_number));
  return self_test(array);
}

}  // namespace gpuvm::cli

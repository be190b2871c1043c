#include "bench/cuda_workspace.h"

#include <dlfcn.h>

#include <array>

#include "rig/cuda_kernels.h"

namespace bench {
namespace {

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

// Each argument must have the size that the function expects.
template <class... Arguments>
int call(void* function, Arguments... arguments) {
  REQUIRE(function);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

// Looks the function up once, as a real program does: the preload's dlsym is not what is measured.
#define TRY_CUDA(name, ...)                                   \
  call(                                                       \
      [] {                                                    \
        static void* const function = dlsym(driver(), #name); \
        return function;                                      \
      }(),                                                    \
      __VA_ARGS__)
#define CUDA(name, ...) REQUIRE_THAT(TRY_CUDA(name, __VA_ARGS__), ==, 0)

constexpr void* default_stream = nullptr;

void skip_if_out_of_memory(int error) {
  constexpr int out_of_memory = 2;
  if (error == out_of_memory) skip("too large for the device");
  REQUIRE_THAT(error, ==, 0);
}

}  // namespace

std::string cuda_device_name() {
  std::array<char, 256> name{};
  int device = 0;
  if (driver() && TRY_CUDA(cuInit, 0U) == 0 && TRY_CUDA(cuDeviceGet, &device, 0) == 0)
    CUDA(cuDeviceGetName, name.data(), int{name.size() - 1}, device);
  return name.data();
}

CudaWorkspace::CudaWorkspace(size_t array_bytes, unsigned step_count) : bytes(array_bytes), steps(step_count) {
  if (words_in(bytes) > INT32_MAX) skip("too large for the kernel's index");
  int device = 0;
  void *context = nullptr, *module = nullptr;
  CUDA(cuInit, 0U);
  CUDA(cuDeviceGet, &device, 0);
  CUDA(cuDevicePrimaryCtxRetain, &context, device);
  CUDA(cuCtxPushCurrent_v2, context);
  CUDA(cuModuleLoadData, &module, cuda_kernels);
  CUDA(cuModuleGetFunction, &add_kernel_, module, "add");
  const DeviceWords scrap = device_array(page_bytes);
  add(scrap, scrap);  // the first launch loads the kernel
}

DeviceWords CudaWorkspace::device_array(size_t size) {
  DeviceWords array{0, words_in(size)};
  skip_if_out_of_memory(TRY_CUDA(cuMemAlloc_v2, &array.address, size));
  return array;
}

Words CudaWorkspace::pinned_array(size_t size) {
  Word* first = nullptr;
  skip_if_out_of_memory(TRY_CUDA(cuMemHostAlloc, &first, size, 0U));
  std::fill_n(first, words_in(size), 0);
  return {first, words_in(size)};
}

void CudaWorkspace::start_upload(DeviceWords to, ConstWords from) {
  CUDA(cuMemcpyHtoDAsync_v2, to.address, from.data(), from.size_bytes(), default_stream);
}

void CudaWorkspace::upload(DeviceWords to, ConstWords from) {
  seconds_in_transfers += seconds_of([&] {
    start_upload(to, from);
    finish();
  });
  bytes_in_transfers += from.size_bytes();
}

void CudaWorkspace::download(Words to, DeviceWords from) {
  seconds_in_transfers += seconds_of([&] {
    CUDA(cuMemcpyDtoHAsync_v2, to.data(), from.address, to.size_bytes(), default_stream);
    finish();
  });
  bytes_in_transfers += to.size_bytes();
}

void CudaWorkspace::add(DeviceWords sum, DeviceWords term) const {
  constexpr unsigned block = 256;
  unsigned count = std::min(sum.count, term.count), times = 1;
  std::array<void*, 4> arguments{&sum.address, &term.address, &count, &times};
  CUDA(cuLaunchKernel, add_kernel_, (count + block - 1) / block, 1U, 1U, block, 1U, 1U, 0U, default_stream,
       arguments.data(), nullptr);
}

void CudaWorkspace::finish() { CUDA(cuStreamSynchronize, default_stream); }

}  // namespace bench

// Not only copies make the driver touch an array, and it holds its lock meanwhile.
#include <cstring>

#include "cuda/suite.h"
#include "rig/cuda_kernels.h"

using namespace support;
using namespace support::cuda;

namespace {

// Leaves the bytes in the middle of the array, and there only on the device.
const void* defer_bytes(const Gpu& gpu, const void* bytes, size_t size) {
  CUDA("cuMemcpyHtoD_v2", gpu.data + gpu.bytes / 2, bytes, size);
  REQUIRE_MOVES_AT_MOST(edge_bytes, gpu.download(gpu.words, gpu.data));
  return &gpu.words[middle];
}

// The parameters of that kernel.
struct Fill {
  static constexpr Word items = 64;

  Address out, first = 0;
  Word count = items, seed = 7;
};

constexpr LaunchShape one_group{1, 1, 1, Fill::items, 1, 1, 0};

// Only the seed, in the list of parameters, is deferred; of the packed ones, all are.
template <class Launch>
void check_launch(Launch launch) {
  Gpu gpu;
  gpu.words = mapped_words(gpu.bytes);
  void *module = nullptr, *kernel = nullptr;
  CUDA("cuModuleLoadData", &module, cuda_kernels);
  CUDA("cuModuleGetFunction", &kernel, module, "fill");
  const Fill plain{gpu.buffer()};
  const auto* const deferred = static_cast<const Fill*>(defer_bytes(gpu, &plain, sizeof plain));
  const void* const parameters[] = {&plain.out, &plain.first, &plain.count, &deferred->seed};
  launch(kernel, parameters, *deferred);
  REQUIRE(holds(gpu.contents(plain.out).first(Fill::items), plain.seed));
}

}  // namespace

CASE(arguments, module_image_in_a_deferred_array, .modes = once) {
  const Gpu gpu;
  void *module = nullptr, *function = nullptr;
  CUDA("cuModuleLoadData", &module, defer_bytes(gpu, cuda_kernels, strlen(cuda_kernels) + 1));
  CUDA("cuModuleGetFunction", &function, module, "stir");
}

CASE(arguments, kernel_parameter_in_a_deferred_array, .modes = once) {
  check_launch([](void* kernel, const void* const* parameters, const Fill&) {
    CUDA("cuLaunchKernel", kernel, 1U, 1U, 1U, Fill::items, 1U, 1U, 0U, nullptr, parameters, nullptr);
  });
  check_launch([](void* kernel, const void* const* parameters, const Fill&) {
    const LaunchConfiguration configuration{one_group};
    CUDA("cuLaunchKernelEx", &configuration, kernel, parameters, nullptr);
  });
}

CASE(arguments, packed_parameters_in_a_deferred_array, .modes = once) {
  check_launch([](void* kernel, const void* const*, const Fill& all) {
    const size_t size = sizeof all;
    const Address packed[] = {packed_bytes, address_of(&all), packed_size, address_of(&size), end_of_keys};
    CUDA("cuLaunchKernel", kernel, 1U, 1U, 1U, Fill::items, 1U, 1U, 0U, nullptr, nullptr, &packed);
  });
}

CASE(arguments, parameter_of_a_kernel_node_in_a_deferred_array, .modes = once) {
  check_launch([](void* kernel, const void* const* parameters, const Fill&) {
    const KernelNode launch{kernel, one_group, parameters};
    void *graph = nullptr, *node = nullptr, *runnable = nullptr;
    CUDA("cuGraphCreate", &graph, 0U);
    CUDA("cuGraphAddKernelNode_v2", &node, graph, nullptr, size_t{0}, &launch);
    CUDA("cuGraphInstantiateWithFlags", &runnable, graph, uint64_t{0});
    CUDA("cuGraphLaunch", runnable, nullptr);
  });
}

CASE(arguments, description_of_a_copy_in_a_deferred_array, .modes = once) {
  Gpu gpu;
  const Gpu other = gpu.another();
  const Copy3D down{on_device(other.data, gpu.bytes, 1), on_host(other.words.data(), gpu.bytes, 1), gpu.bytes,
                    1, 1};
  gpu.words = mapped_words(gpu.bytes);
  other.fill(other.data, 1);
  CUDA("cuMemcpy3D_v2", defer_bytes(gpu, &down, sizeof down));
  REQUIRE(holds(other.words, 1));
}

CASE(arguments, handle_returned_into_an_uploaded_array, .modes = once) {
  Gpu gpu;
  gpu.words = mapped_words(gpu.bytes);
  auto* const event = reinterpret_cast<void**>(&gpu.share(1)[middle]);
  CUDA("cuEventCreate", event, 0U);
  gpu.upload(gpu.data, gpu.words);
  REQUIRE(memcmp(gpu.contents(gpu.data).data(), gpu.words.data(), gpu.bytes) == 0);
  CUDA("cuEventDestroy_v2", *event);
}

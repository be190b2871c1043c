// CUDA beside OpenCL, and beside gpuvm's own API, in one process.
#include "cuda/suite.h"
#include "gpuvm.h"

using namespace support;
using namespace support::cuda;

#define GPUVM(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

namespace {

Scene open_opencl() {
  if (on_mock() && has_nvidia_gpu()) skip("NVIDIA's OpenCL would load the mock");
  return Scene();
}

void pass_to_and_fro(const Scene& scene, Gpu gpu) {
  gpu.words = scene.words;
  gpu.defer(1);
  for (unsigned round = 0; round < 4; ++round) {
    scene.upload(scene.data, scene.words);
    scene.stir(scene.data);
    scene.download(scene.words, scene.data);
    gpu.upload(gpu.data, gpu.words);
    gpu.stir(gpu.data);
    gpu.download(gpu.words, gpu.data);
  }
  REQUIRE(holds(gpu.words, 1, 8));
  scene.defer(2);
  REQUIRE(gpu.uploads_as(2));
  gpu.defer(3);
  REQUIRE(scene.uploads_as(3));
}

}  // namespace

CASE(opencl, started_first_shares_an_array) {
  const Scene scene = open_opencl();
  pass_to_and_fro(scene, Gpu());
}

CASE(opencl, started_later_shares_an_array, .modes = once) {
  const Gpu gpu;
  pass_to_and_fro(open_opencl(), gpu);
}

CASE(opencl, transfers_count_once, .modes = once) {
  const Gpu gpu;
  const Scene scene = open_opencl();
  REQUIRE(holds(scene.defer(1), 1));
  const Counters before = Counters::now();
  REQUIRE(holds(scene.defer(2), 2));
  REQUIRE_IF_LAZY(before.since().deferred, ==, 1);
  REQUIRE_IF_LAZY(before.since().moved(), ==, array_bytes);
}

CASE(opencl, download_that_does_not_block_replaces_a_result, .modes = once) {
  Gpu gpu;
  const Scene scene = open_opencl();
  gpu.words = scene.words;
  gpu.defer(1);
  scene.fill(scene.data, 2);
  scene.stall();
  wait_for(scene.start_download(scene.words, scene.data));
  REQUIRE(gpu.uploads_as(2));
}

CASE(linked_api, works_under_the_preload_and_counts_once, .modes = ~any_plain) {
  const Gpu gpu, other = gpu.another();
  Word* const array = fill(gpu.words, 1).data();
  REQUIRE(!GPUVM(gpuvm_init)(1, nullptr, GPUVM_CUDA));
  const Counters before = Counters::now();
  REQUIRE(!GPUVM(gpuvm_link)(array, gpu.bytes, 0, reinterpret_cast<void*>(gpu.data), GPUVM_ON_HOST));
  const auto stir = [&] {
    REQUIRE(!GPUVM(gpuvm_kernel_begin)(array, 0, GPUVM_READ_WRITE));
    gpu.stir(gpu.data);
    REQUIRE(!GPUVM(gpuvm_kernel_end)(array, 0));
  };
  stir();
  REQUIRE(holds(gpu.words, 1, 1));
  REQUIRE_THAT(before.since().deferred, ==, 1);
  REQUIRE_THAT(before.since().moved(), <=, 2 * (gpu.bytes + edge_bytes));
  stir();
  other.upload(other.data, gpu.words);
  REQUIRE(other.holds(other.data, 1, 2) && holds(other.defer(2), 2));
}

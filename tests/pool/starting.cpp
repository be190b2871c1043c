// Which processes and which sizes the pool serves.
#include "pool/gpu.h"

using namespace pool;

static const Suite suite(mode::plain | mode::lazy | mode::auto_gpu);

static bool is_pooled(size_t bytes) {
  void* const memory = malloc(bytes);
  const bool verdict = is_block(memory);
  free(memory);
  return verdict;
}

CASE(starting, takes_a_large_transfer, .modes = one_publisher) {
  const Gpu gpu;
  REQUIRE(!is_pooled(gpu.bytes));
  const Words array = fill(gpu.allocate(), 1);
  for (unsigned step = 0; step < 20; ++step) gpu.upload(gpu.data, array.first(words_in(256 * KiB)));
  REQUIRE(!is_pooled(gpu.bytes));
  gpu.upload(gpu.data, array);
  REQUIRE_THAT(is_pooled(gpu.bytes), ==, under_gpuvm());
}

CASE(starting, leaves_other_sizes_alone, .modes = both_policies) {
  const Gpu gpu(4 * MiB);
  gpu.warm_up();
  for (const size_t near : {gpu.bytes - 100 * KiB, gpu.bytes + 1}) REQUIRE(is_pooled(near));
  for (const size_t far : {2 * MiB, 3 * MiB, 6 * MiB, 16 * MiB}) REQUIRE(!is_pooled(far));
  gpu.resized(6 * MiB).frames(1);
  REQUIRE(is_pooled(6 * MiB) && is_pooled(gpu.bytes) && !is_pooled(16 * MiB));
}

CASE(starting, leaves_a_process_with_a_cpu_device_alone, .modes = mode::lazy_remap) {
  const Scene scene;
  if (!info<cl_bool>(clGetDeviceInfo, scene.id, CL_DEVICE_HOST_UNIFIED_MEMORY)) skip("the device is discrete");
  for (Word seed = 1; seed < 5; ++seed) REQUIRE(holds(scene.defer(seed), seed));
  REQUIRE(!is_pooled(array_bytes));
}

CASE(starting, stops_for_a_size_that_is_mostly_put_to_other_uses, .modes = both_policies) {
  const Gpu gpu;
  gpu.frames(8);
  for (unsigned kept = 0; kept < 16; ++kept) gpu.allocate();
  REQUIRE(!is_pooled(gpu.bytes));
  gpu.frames(1);
  REQUIRE(is_pooled(gpu.bytes));
}

// The shadows that direct copies borrow, when the device is full and when their context or process ends.
#include "pool/direct.h"

using namespace pool;

namespace {

void fill_device(bool while_queued) {
  if (!on_mock()) skip("only the mock GPU can be made small");
  controls().capacity = 4 * staged_bytes;
  controls().admits_capacity = false;
  const Gpu gpu = direct_gpu();
  const Words arrays[] = {shared_words(gpu.bytes), shared_words(gpu.bytes)};
  gpu.fill(gpu.data, 1);
  gpu.stall();
  for (const Words array : arrays) gpu.start_download(array, gpu.data);
  if (!while_queued) gpu.finish();
  REQUIRE_THAT(controls().live_bytes, >=, 2 * gpu.bytes);
  // The stall has a buffer too.
  for (unsigned more = 0; more < 3; ++more) gpu.buffer(gpu.bytes - KiB);
  gpu.finish();
  for (const Words array : arrays) REQUIRE(holds(array, 1));
  gpu.round_trip(arrays[0]);
}

cl_event queue_download(const Gpu& gpu, Words array) {
  gpu.fill(gpu.data, 1);
  gpu.finish();
  gpu.stall();
  return gpu.start_download(array, gpu.data);
}

void release_during_download(const Gpu& gpu, Words array) {
  cl_event done = queue_download(gpu, array);
  REQUIRE_CL(clReleaseMemObject(gpu.data));
  gpu.release();
  wait_for(done);
  REQUIRE(holds(array, 1));
  REQUIRE_CL(clReleaseEvent(done));
  Gpu(gpu.bytes).round_trip(array);
}

}  // namespace

CASE(borrowed_shadows, that_are_spare_yield_to_the_program, .modes = both_policies) { fill_device(false); }

CASE(borrowed_shadows, that_are_in_use_yield_to_the_program, .modes = both_policies) { fill_device(true); }

CASE(context_end, lets_a_staged_copy_finish, .modes = one_publisher) {
  release_during_download(direct_gpu(), shared_words(staged_bytes));
}

CASE(context_end, lets_a_pinned_copy_finish, .modes = one_publisher) {
  const Gpu gpu;
  release_during_download(gpu, direct_block(gpu));
}

CASE(exit, beside_a_staged_copy, .modes = both_policies) {
  queue_download(direct_gpu(), shared_words(staged_bytes));
}

CASE(exit, beside_a_pinned_copy, .modes = both_policies) {
  const Gpu gpu;
  queue_download(gpu, direct_block(gpu));
}

CASE(exit, lets_a_handler_wait_for_a_staged_copy, .modes = one_publisher) {
  static const Words array = shared_words(staged_bytes);
  static cl_event done = nullptr;
  const Gpu gpu(staged_bytes);
  // Before gpuvm's own, so it runs after that.
  atexit([] { wait_for(done), REQUIRE(holds(array, 1)); });
  gpu.produce(heap_words(MiB), 1);
  done = queue_download(gpu, array);
}

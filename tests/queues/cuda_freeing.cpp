// The program frees device memory, or resets the device, without telling gpuvm.
#include "rig/cuda_calls.h"
#include "rig/scene.h"

using namespace support;

namespace {

constexpr size_t bytes = 2 * MiB;

// A linked array whose results are only in its buffer.
struct Results {
  explicit Results(Rig& device = rig(), void* given = nullptr)
      : buffer(given ? given : device.new_buffer(bytes)) {
    gpuvm::check(gpuvm_link(words.data(), bytes, 0, buffer, GPUVM_ON_HOST));
    gpuvm::check(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
    device.stir({}, words.size(), buffer, buffer);
    gpuvm::check(gpuvm_kernel_end(words.data(), 0));
    device.finish({});
  }

  int unlink() const { return gpuvm_unlink(words.data(), 0); }

  Words words = fill(mapped_words(bytes), 1);
  void* buffer;
};

void reset_device() { CUDA("cuDevicePrimaryCtxReset_v2", 0); }

}  // namespace

CASE(freed_buffers, have_given_up_their_results_and_can_be_unlinked, .modes = mode::cuda) {
  const Results read, unread;
  REQUIRE(holds(read.words, 1, 1));
  for (void* buffer : {read.buffer, unread.buffer}) cuda_in_context("cuMemFree_v2", buffer);
  REQUIRE(read.unlink() == 0 && unread.unlink() == 0);
  REQUIRE(holds(unread.words, 1, 1));
}

CASE(freed_buffers, never_give_the_bytes_of_a_later_one, .modes = mode::cuda) {
  const Results results;
  cuda_in_context("cuMemFree_v2", results.buffer);
  rig().new_buffer(bytes);
  REQUIRE(holds(results.words, 1, 1));
}

CASE(freed_buffers, leave_the_results_of_others_on_the_device, .modes = mode::cuda) {
  const Results freed, kept;
  const Counters before = Counters::now();
  cuda_in_context("cuMemFree_v2", freed.buffer);
  REQUIRE_THAT(before.since().downloaded, ==, bytes);
  REQUIRE(holds(freed.words, 1, 1) && holds(kept.words, 1, 1));
}

CASE(freed_buffers, may_go_in_stream_order, .modes = mode::cuda) {
  void* buffer = nullptr;
  cuda_in_context("cuMemAllocAsync", &buffer, bytes, nullptr);
  rig().finish({});
  const Results results(rig(), buffer);
  cuda_in_context("cuMemFreeAsync", buffer, nullptr);
  rig().finish({});
  REQUIRE(holds(results.words, 1, 1) && results.unlink() == 0);
}

CASE(freed_buffers, do_not_spoil_exit, .modes = mode::cuda) {
  const Results results;
  cuda_in_context("cuMemFree_v2", results.buffer);
  exit(0);
}

CASE(reset_devices, do_not_spoil_exit, .modes = mode::cuda) {
  const Results results;
  reset_device();
  exit(0);
}

CASE(reset_devices, can_be_unlinked_from_and_used_again, .modes = mode::cuda) {
  const Results before;
  Array managed = patterned(bytes, 2);
  stir({}, managed);
  reset_device();
  REQUIRE(holds(before.words, 1, 1) && holds(managed, 2, 1));
  REQUIRE_THAT(before.unlink(), ==, 0);
  gpuvm::check(gpuvm_unlink(managed.data(), GPUVM_ALL_DEVICES));

  static Rig* const afresh = cuda_rig().release();
  const Results after(*afresh);
  REQUIRE(holds(after.words, 1, 1));
}

// The program frees device memory, or resets the device, without telling gpuvm.
#include <csignal>

#include "rig/cuda_calls.h"
#include "rig/scene.h"

using namespace support;

namespace {

constexpr size_t bytes = 2 * MiB;

// A linked array whose results are only in its buffer.
struct Results {
  explicit Results(Rig& device = rig()) : buffer(device.new_buffer(bytes)) {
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

CASE(freed_buffers, can_be_unlinked_once_their_results_are_fetched_or_given_up, .modes = mode::cuda) {
  const Results read, unread;
  REQUIRE(holds(read.words, 1, 1));
  for (void* buffer : {read.buffer, unread.buffer}) cuda_in_context("cuMemFree_v2", buffer);
  REQUIRE_THAT(read.unlink(), ==, 0);
  REQUIRE_THAT(unread.unlink(), ==, GPUVM_EAPI);
  gpuvm::check(gpuvm_discard(unread.words.data(), GPUVM_ON_DEVICE, 0));
  REQUIRE_THAT(unread.unlink(), ==, 0);
}

CASE(freed_buffers, never_give_the_bytes_of_a_later_one, .modes = mode::cuda, .says = "is lost",
     .dies_of = SIGABRT) {
  const Results results;
  cuda_in_context("cuMemFree_v2", results.buffer);
  rig().new_buffer(bytes);
  REQUIRE(holds(results.words, 1, 1));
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
  REQUIRE(holds(before.words, 1, 1) && holds(managed, 2, 1));
  reset_device();
  REQUIRE_THAT(gpuvm_link(mapped_words(bytes).data(), bytes, 0, nullptr, GPUVM_ON_HOST | GPUVM_MANAGED), ==,
               GPUVM_EAPI);
  REQUIRE_THAT(before.unlink(), ==, 0);
  gpuvm::check(gpuvm_unlink(managed.data(), GPUVM_ALL_DEVICES));

  static Rig* const afresh = cuda_rig().release();
  const Results after(*afresh);
  REQUIRE(holds(after.words, 1, 1));
}

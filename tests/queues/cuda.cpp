// What only the CUDA back end does.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "mock_gpu/dma.h"
#include "rig/cuda_calls.h"
#include "rig/scene.h"

using namespace support;

namespace {

constexpr size_t bytes = 4 * MiB, count = words_in(bytes);
constexpr Queue legacy_stream;

void stir_in_legacy_stream(gpuvm::Link<Word>& words) {
  gpuvm::check(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE | GPUVM_CUDA));
  void* buffer = gpuvm_xlate(words.data(), 0);
  rig().stir(legacy_stream, words.size(), buffer, buffer);
  gpuvm::check(gpuvm_kernel_end(words.data(), 0));
}

// Moves the array both ways often enough to repay pinning it.
void go_to_and_fro(Array& words) {
  for (Word round = 0; round < 6; ++round) {
    fill(words, round);
    stir_in_legacy_stream(words);
    REQUIRE(holds(words, round, 1));
  }
}

void upload_through_graph(bool finishes_first) {
  Array words = patterned(bytes, 1);
  const Queue queue = rig().new_queue();
  const Words arrived = heap_words(bytes);
  void *buffer = rig().new_buffer(bytes), *graph = nullptr, *runnable = nullptr;
  cuda_in_context("cuStreamBeginCapture_v2", queue.handle, 0);
  cuda_in_context("cuMemcpyHtoDAsync_v2", buffer, words.data(), bytes, queue.handle);
  cuda_in_context("cuStreamEndCapture", queue.handle, &graph);
  cuda_in_context("cuGraphInstantiateWithFlags", &runnable, graph, uint64_t{0});
  for (unsigned stirs = 1; stirs < 3; ++stirs) {
    stir_in_legacy_stream(words);
    rig().finish(legacy_stream);
    cuda_in_context("cuGraphLaunch", runnable, queue.handle);
    if (finishes_first) rig().finish(queue);
    rig().download(queue, arrived, buffer);
    REQUIRE(holds(arrived, 1, stirs));
  }
}

}  // namespace

TEST(cuda, without_a_driver_init_fails) {
  if (dlopen("libcuda.so.1", RTLD_LAZY)) GTEST_SKIP() << "there is a CUDA driver";
  EXPECT_EQ(gpuvm_init(1, nullptr, GPUVM_CUDA), GPUVM_EAPI);
  EXPECT_TRUE(strstr(gpuvm_error_detail(), "libcuda.so.1"));
}

CASE(cuda, init_can_be_tried_again, .modes = mode::cuda, .calls_init = true) {
  REQUIRE_THAT(gpuvm_init(1000, nullptr, GPUVM_CUDA), ==, GPUVM_EARG);
  const auto runtime = gpuvm::Runtime::cuda(1, GPUVM_STAT);
  Array words = patterned(bytes, 1);
  stir(runtime.queue(), words);
  REQUIRE(holds(words, 1, 1));
  double seconds = 0;
  gpuvm::check(gpuvm_stat(GPUVM_STAT_COPY_TIME, &seconds));
  REQUIRE(seconds > 0);
}

CASE(cuda, links_any_address_inside_an_allocation, .modes = mode::cuda) {
  char* const buffer = static_cast<char*>(rig().new_buffer(2 * bytes));
  const Words memory = fill(mapped_words(bytes), 1);
  REQUIRE_THAT(gpuvm_link(memory.data(), bytes, 0, buffer + bytes + 4, GPUVM_ON_HOST), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_link(memory.data(), bytes, 0, heap_words(bytes).data(), GPUVM_ON_HOST), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_link_image(memory.data(), bytes, 0, 0, 0, buffer, GPUVM_ON_HOST), ==, GPUVM_EARG);
  gpuvm::Link words(memory, 0, buffer + bytes);
  stir_in_legacy_stream(words);
  REQUIRE(holds(words, 1, 1));
}

CASE(cuda, refuses_a_stream_of_another_device, .modes = mode::cuda) {
  need_two_devices();
  REQUIRE_THAT(error_of([] { Queue{rig().new_queue(1).handle, 0}.record(); }), ==, GPUVM_EARG);
}

// More ends than gpuvm has events for the legacy stream, both before the gate and behind it.
CASE(cuda, a_touch_never_waits_for_later_work_in_the_legacy_stream, .modes = mode::cuda) {
  Array early = patterned(bytes, 1), recent = patterned(bytes, 2), busy = patterned(page_bytes, 3);
  stir_in_legacy_stream(early);
  for (int launch = 0; launch < 1500; ++launch) stir_in_legacy_stream(busy);
  rig().finish(legacy_stream);
  stir_in_legacy_stream(recent);
  const Gate open = rig().gate(legacy_stream);
  for (int launch = 0; launch < 100; ++launch) stir_in_legacy_stream(busy);
  REQUIRE(holds(early, 1, 1) && holds(recent, 2, 1));
  open();
  REQUIRE(holds(busy, 3, 1600));
}

CASE(cuda, pins_whatever_the_old_control_says, .modes = mode::cuda) {
  if (current_mode().is(mode::mock_cuda) && !mock_gpu::dma::is_available())
    skip("the mock cannot pin memory here");
  for (const ptrdiff_t value : {-1, 0, 1}) {
    if (value >= 0) gpuvm::check(gpuvm_ctl(GPUVM_CTL_PIN_FOR_CUDA, nullptr, &value));
    const Counters before = Counters::now();
    Array words(count);
    go_to_and_fro(words);
    REQUIRE_THAT(before.since().pinned, >, 0);
  }
}

CASE(cuda, an_array_can_be_handed_to_the_driver, .modes = mode::cuda) {
  Array words = patterned(bytes, 1);
  void* buffer = rig().new_buffer(bytes);
  for (const bool settles : {false, true}) {
    stir_in_legacy_stream(words);
    if (settles) gpuvm::check(gpuvm_settle(words.data(), bytes, GPUVM_READ_ONLY));
    rig().upload(legacy_stream, buffer, words);
    rig().stir(legacy_stream, count, buffer, buffer);
    if (settles) gpuvm::check(gpuvm_settle(words.data(), bytes, GPUVM_WRITE_ONLY));
    rig().download(legacy_stream, words, buffer);
    stir_in_legacy_stream(words);
  }
  REQUIRE(holds(words, 1, 6));
}

CASE(cuda, an_array_can_be_copied_to_another_by_the_driver, .modes = mode::cuda) {
  Array from = patterned(bytes, 1), to = patterned(bytes, 2);
  stir_in_legacy_stream(from), stir_in_legacy_stream(to);
  cuda_in_context("cuMemcpy", to.data(), from.data(), bytes);
  stir_in_legacy_stream(to);
  REQUIRE(holds(from, 1, 1) && holds(to, 1, 2));
}

// The small copy holds the context's lock while it waits for the host function.
CASE(cuda, a_host_function_may_touch_an_array, .modes = mode::cuda) {
  Array words = patterned(bytes, 1);
  void* buffer = rig().new_buffer(page_bytes);
  void (*const touch)(void*) = [](void* array) {
    REQUIRE(holds(*static_cast<Array*>(array), 1, 1));
    fill(*static_cast<Array*>(array), 2);
  };
  stir_in_legacy_stream(words);
  cuda_in_context("cuLaunchHostFunc", nullptr, touch, &words);
  Word unused = 0;
  rig().download(legacy_stream, {&unused, 1}, buffer);
  stir_in_legacy_stream(words);
  REQUIRE(holds(words, 2, 1));
}

CASE(cuda, a_host_function_may_touch_an_array_while_memory_is_freed, .modes = mode::cuda) {
  Array words = patterned(bytes, 1);
  void* buffer = rig().new_buffer(page_bytes);
  void (*const touch)(void*) = [](void* array) { REQUIRE(holds(*static_cast<Array*>(array), 1, 1)); };
  void (*const pause)(void*) = [](void*) { usleep(20'000); };
  stir_in_legacy_stream(words);
  cuda_in_context("cuLaunchHostFunc", nullptr, pause, nullptr);
  cuda_in_context("cuLaunchHostFunc", nullptr, touch, &words);
  cuda_in_context("cuMemFree_v2", buffer);
  rig().finish(legacy_stream);
}

CASE(cuda, host_functions_that_keep_coming_hold_up_no_free, .modes = mode::cuda) {
  static std::atomic<int> due = 0, done = 0;
  Array words = patterned(bytes, 1);
  void *buffer = rig().new_buffer(page_bytes), *stream = rig().new_queue().handle;
  void (*const pause)(void*) = [](void*) { usleep(5'000), --due, ++done; };
  stir_in_legacy_stream(words);
  std::atomic<bool> over = false;
  std::thread launcher([&] {
    for (; !over; usleep(200))
      if (due < 4) ++due, cuda_in_context("cuLaunchHostFunc", stream, pause, nullptr);
  });
  while (done < 2) usleep(200);
  cuda_in_context("cuMemFree_v2", buffer);
  over = true;
  launcher.join();
  rig().finish({stream, 0});
}

CASE(cuda, a_graph_copies_an_arrays_latest_bytes, .modes = mode::cuda) { upload_through_graph(true); }

// The download holds the context's lock while it waits for the graph.
CASE(cuda, a_graph_copies_an_array_while_a_download_waits, .modes = mode::cuda, .timeout_seconds = 20) {
  upload_through_graph(false);
}

// As the runtime finds it.
CASE(cuda, a_copy_from_get_proc_address_is_seen, .modes = mode::cuda) {
  Array words = patterned(bytes, 1);
  int (*upload)(void*, const void*, size_t) = nullptr;
  void *buffer = rig().new_buffer(bytes), *context = nullptr;
  CUDA("cuGetProcAddress", "cuMemcpyHtoD", &upload, 11030, uint64_t{0});
  stir_in_legacy_stream(words);
  CUDA("cuDevicePrimaryCtxRetain", &context, 0);
  CUDA("cuCtxPushCurrent_v2", context);
  REQUIRE(upload && upload(buffer, words.data(), bytes) == 0);
  CUDA("cuCtxPopCurrent_v2", &context);
  const Words arrived = heap_words(bytes);
  rig().download(legacy_stream, arrived, buffer);
  REQUIRE(holds(arrived, 1, 1));
}

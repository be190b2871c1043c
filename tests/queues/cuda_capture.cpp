// Whatever gpuvm does, a graph that the program is capturing stays valid.
#include <thread>

#include "rig/cuda_calls.h"
#include "rig/scene.h"

using namespace support;

namespace {

constexpr size_t bytes = 2 * MiB;
constexpr Queue legacy_stream;
constexpr unsigned blocking = 0, non_blocking = 1;
constexpr int global = 0, thread_local_mode = 1, relaxed = 2;

template <class Work>
void while_capturing(unsigned stream_flags, int capture_mode, Work work) {
  Queue stream;
  void *buffer = rig().new_buffer(page_bytes), *graph = nullptr;
  cuda_in_context("cuStreamCreate", &stream.handle, stream_flags);
  cuda_in_context("cuStreamBeginCapture_v2", stream.handle, capture_mode);
  rig().stir(stream, words_in(page_bytes), buffer, buffer);
  work(stream);
  cuda_in_context("cuStreamEndCapture", stream.handle, &graph);
}

template <class Work>
void in_every_kind_of_capture(Work work) {
  for (const unsigned flags : {blocking, non_blocking}) {
    for (const int capture_mode : {global, thread_local_mode, relaxed}) {
      while_capturing(flags, capture_mode, [&](Queue) { work(); });
      while_capturing(flags, capture_mode, [&](Queue) { std::thread(work).join(); });
    }
  }
}

void begin_and_launch(Queue queue, Words words) {
  gpuvm::check(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  void* buffer = gpuvm_xlate(words.data(), 0);
  rig().stir(queue, words.size(), buffer, buffer);
}

}  // namespace

CASE(capture, survives_links_plain_uses_faults_and_unlinks, .modes = mode::cuda) {
  const Queue queue = rig().new_queue();
  void* buffer = rig().new_buffer(bytes);
  const Words words = mapped_words(bytes);
  in_every_kind_of_capture([&] {
    gpuvm::check(gpuvm_link(fill(words, 1).data(), bytes, 0, buffer, GPUVM_ON_HOST));
    for (int use = 0; use < 2; ++use) {  // the second takes the fast path
      begin_and_launch(queue, words);
      gpuvm_event done = nullptr;  // the program itself may not wait for a stream now
      gpuvm::check(gpuvm_event_record(0, queue.handle, &done));
      gpuvm::check(gpuvm_event_wait(done));
      gpuvm::check(gpuvm_event_release(done));
      gpuvm::check(gpuvm_kernel_end(words.data(), 0));
    }
    REQUIRE_THAT(words[0], ==, stirred(pattern(0, 1), 2));
    gpuvm::check(gpuvm_unlink(words.data(), 0));
    REQUIRE(holds(words, 1, 2));
  });
  REQUIRE_THAT(Counters::now().faults, >, 0);
}

CASE(capture, survives_named_uses_and_evictions, .modes = mode::cuda, .environment = "GPUVM_DEVICE_BUDGET=3M") {
  const Queue queue = rig().new_queue();
  in_every_kind_of_capture([&] {
    Array first = patterned(bytes, 1), second = patterned(bytes / 2 * 3, 2);
    stir(queue, first);
    stir(queue, second);
    REQUIRE(holds(first, 1, 1) && holds(second, 2, 1));
  });
  REQUIRE_THAT(Counters::now().evictions, >, 0);
}

CASE(capture, leaves_an_end_behind_the_legacy_streams_earlier_kernels, .modes = mode::cuda) {
  Array plain = patterned(bytes, 1), named = patterned(bytes, 2);
  gpuvm::check(gpuvm_prefetch(plain.data(), bytes, 0));
  gpuvm::check(gpuvm_kernel_begin_on(named.data(), 0, GPUVM_READ_WRITE, nullptr));
  Queue stream;
  void* graph = nullptr;
  cuda_in_context("cuStreamCreate", &stream.handle, blocking);
  const Gate open = rig().gate(legacy_stream);
  begin_and_launch(legacy_stream, plain);
  rig().stir(legacy_stream, named.size(), gpuvm_xlate(named.data(), 0), gpuvm_xlate(named.data(), 0));

  cuda_in_context("cuStreamBeginCapture_v2", stream.handle, global);
  gpuvm::check(gpuvm_kernel_end(plain.data(), 0));
  gpuvm::check(gpuvm_kernel_end_on(named.data(), 0, nullptr));
  gpuvm_event after = nullptr;
  gpuvm::check(gpuvm_event_record(0, nullptr, &after));
  std::atomic<pid_t> reader_id = 0;
  std::thread reader([&] {
    reader_id = gettid();
    REQUIRE(holds(plain, 1, 1) && holds(named, 2, 1));
  });
  while (!reader_id) std::this_thread::yield();
  wait_until_faulted(reader_id);
  REQUIRE_THAT(gpuvm_event_query(after), ==, 0);
  open();
  reader.join();
  cuda_in_context("cuStreamEndCapture", stream.handle, &graph);
}

CASE(capture, survives_being_named_as_a_queue, .modes = mode::cuda) {
  Array words = patterned(bytes, 1);
  while_capturing(blocking, global, [&](Queue stream) {
    REQUIRE_THAT(gpuvm_kernel_begin_on(words.data(), 0, GPUVM_READ_ONLY, stream.handle), ==, GPUVM_EARG);
  });
}

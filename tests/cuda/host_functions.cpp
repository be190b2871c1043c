// Host functions and stream callbacks may touch any array, although the driver lets them make no call.
#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

// The host function comes due while the driver holds its lock in `wait`.
template <class Wait>
void read_while_waiting(const Gpu& gpu, Wait wait) {
  std::atomic<bool> right = false;
  const auto read = [&] { right = holds(gpu.words, 1); };
  gpu.defer(1);
  gpu.dawdle();
  launch_on_host(gpu.stream, read);
  wait();
  gpu.finish();
  REQUIRE(right);
}

}  // namespace

CASE(host_functions, read_a_deferred_array) {
  const Gpu gpu;
  for (const Gpu& each : {gpu, gpu.in_new_stream(), gpu.in_stream(per_thread_stream)})
    read_while_waiting(each, [] {});
}

CASE(host_functions, read_while_the_program_waits_in_a_small_copy) {
  const Gpu gpu;
  Word first = 0;
  read_while_waiting(gpu, [&] { gpu.download({&first, 1}, gpu.data); });
}

CASE(host_functions, read_while_the_program_waits_in_a_large_copy) {
  const Gpu gpu, other = gpu.another();
  read_while_waiting(gpu, [&] { other.receive(2); });
  read_while_waiting(gpu, [&] { gpu.receive(3); });
  REQUIRE(holds(other.words, 2) && holds(gpu.words, 3));
}

CASE(host_functions, read_while_the_program_frees_memory) {
  const Gpu gpu;
  const Address buffer = gpu.buffer();
  const Words pinned = pinned_words(MiB);
  read_while_waiting(gpu, [&] { CUDA("cuMemFree_v2", buffer); });
  read_while_waiting(gpu, [&] { CUDA("cuMemFreeHost", pinned.data()); });
}

CASE(host_functions, read_an_array_that_is_downloaded_after_their_launch) {
  const Gpu waiting = Gpu().in_new_stream(), gpu = waiting.in_new_stream();
  std::atomic<bool> right = false;
  const auto read = [&] { right = holds(gpu.words, 2); };
  gpu.defer(1);
  Flag& gate = waiting.gate();
  launch_on_host(waiting.stream, read);
  gpu.receive(2);
  gate = 1;
  Word first = 0;
  waiting.download({&first, 1}, gpu.data);
  REQUIRE(right);
}

CASE(host_functions, write_the_source_of_a_later_upload) {
  const Gpu gpu;
  const auto write = [&] { fill(gpu.words, 2); };
  for (const auto state : {&Gpu::defer, &Gpu::share}) {
    (gpu.*state)(1);
    gpu.dawdle();
    launch_on_host(nullptr, write);
    gpu.upload(gpu.data, gpu.words);
    REQUIRE(gpu.holds(gpu.data, 2) && holds(gpu.words, 2));
  }
}

CASE(host_functions, free_a_deferred_array) {
  const Gpu gpu;
  const auto release = [&] { free(gpu.words.data()); };
  gpu.defer(1);
  launch_on_host(nullptr, release);
  gpu.finish();
  REQUIRE(holds(gpu.another().defer(2), 2));
}

CASE(host_functions, run_in_order_and_hold_their_stream_back) {
  const Gpu gpu = Gpu().in_new_stream();
  const Words pinned = pinned_words(gpu.bytes);
  unsigned calls = 0;
  const auto step = [&] { REQUIRE(holds(pinned, 1, ++calls)); };
  gpu.defer(1);
  for (int round = 0; round < 8; ++round) {
    gpu.stir(gpu.data);
    gpu.download(pinned, gpu.data);
    launch_on_host(gpu.stream, step);
  }
  gpu.finish();
  REQUIRE_THAT(calls, ==, 8);
  REQUIRE(holds(gpu.defer(2), 2));
}

CASE(stream_callbacks, get_their_arguments_and_read_a_deferred_array) {
  static Gpu gpu = Gpu().in_new_stream();
  static std::atomic<int> calls = 0;
  const StreamCallback read = [](void* stream, int status, void* data) {
    calls += stream == gpu.stream && status == success && data == &gpu && holds(gpu.words, 1);
  };
  for (const char* name : {"cuStreamAddCallback", "cuStreamAddCallback_ptsz"}) {
    gpu.defer(1);
    CUDA(name, gpu.stream, read, &gpu, 0U);
    gpu.finish();
  }
  REQUIRE_THAT(calls, ==, 2);
}

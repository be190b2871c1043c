// What copies of ordinary memory promise about streams and threads.
#include <thread>
#include <utility>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

// gpuvm then copies directly, where it does not leave the call to the driver.
constexpr const char* no_shadows = "GPUVM_DEVICE_BUDGET=0";
constexpr size_t direct_bytes = 8 * MiB;

void check_source_is_read(const Gpu& gpu) {
  for (Word seed = 1; seed < 4; ++seed) {
    fill(gpu.words, seed);
    gpu.dawdle(10'000);
    gpu.fill(gpu.data, 9);
    gpu.upload(gpu.data, gpu.words);
    fill(gpu.words, 8);
    REQUIRE(gpu.holds(gpu.data, seed));
  }
}

void check_downloads_wait(const Gpu& gpu) {
  for (Word seed = 1; seed < 4; ++seed) {
    const Flag& earlier_work = gpu.dawdle(10'000);
    gpu.receive(seed);
    REQUIRE(earlier_work);
    gpu.fill(gpu.data, 9);
    REQUIRE(holds(gpu.words, seed));
  }
}

void check_copies_follow(const Gpu& copier, const Gpu& worker) {
  for (Word seed = 1; seed < 4; ++seed) {
    worker.dawdle(10'000);
    worker.fill(copier.data, seed);
    copier.download(copier.words, copier.data);
    REQUIRE(holds(copier.words, seed));
    worker.dawdle(10'000);
    worker.fill(copier.data, 9);
    copier.upload(copier.data, copier.words);
    worker.finish();
    REQUIRE(copier.holds(copier.data, seed));
  }
}

// At the smaller size an upload does not wait for its stream.
void check_implicit_order() {
  for (const size_t bytes : {direct_bytes, MiB}) {
    const Gpu legacy(0, bytes);
    for (const Gpu& other : {legacy.in_new_stream(blocking), legacy.in_stream(per_thread_stream)}) {
      check_copies_follow(other, legacy);
      check_copies_follow(legacy, other);
    }
  }
}

// Each download must fall between two of the other thread's kernels.
void check_downloads_are_whole(const Gpu& gpu) {
  gpu.fill(gpu.data, 1);
  std::atomic<bool> over = false;
  std::atomic<unsigned> launches = 0;
  std::thread stirrer([&] {
    for (gpu.make_current(); !over; gpu.finish()) ++launches, gpu.stir(gpu.data);
  });
  unsigned stirs = 0;
  for (int round = 0; round < 12; ++round) {
    gpu.download(gpu.words, gpu.data);
    for (Word expected = stirred(pattern(0, 1), stirs); gpu.words[0] != expected; expected = stirred(expected))
      REQUIRE(++stirs <= launches);
    REQUIRE(holds(gpu.words, 1, stirs));
  }
  over = true;
  stirrer.join();
}

}  // namespace

CASE(uploads, have_read_their_source) { check_source_is_read(Gpu().in_new_stream()); }
CASE(uploads, have_read_their_source_when_direct, .environment = no_shadows) {
  check_source_is_read(Gpu(0, direct_bytes).in_new_stream());
}

CASE(uploads, that_are_synchronous_wait_for_the_stream) {
  const Gpu gpu;
  gpu.share(1);
  const Flag& earlier_work = gpu.dawdle();
  gpu.upload(gpu.data, gpu.words);
  REQUIRE(earlier_work);
}

// The driver itself stages no more than 2 MiB without waiting.
CASE(uploads, that_are_asynchronous_do_not_wait_for_the_stream) {
  const Gpu gpu = Gpu(0, MiB).in_new_stream();
  const Address second = gpu.buffer();
  Flag& gate = gpu.gate();
  gpu.upload(gpu.data, fill(gpu.words, 1));
  gpu.upload(second, fill(gpu.words, 2));
  fill(gpu.words, 3);
  gate = 1;
  REQUIRE(gpu.holds(gpu.data, 1) && gpu.holds(second, 2));
}

CASE(uploads, outlast_their_array) {
  const Gpu gpu = Gpu(0, MiB).in_new_stream();
  Gpu next = gpu.in_new_stream();
  gpu.defer(1);
  gpu.fill(gpu.data, 2);
  gpu.dawdle();
  gpu.upload(gpu.data, gpu.words);
  free(gpu.words.data());
  next.words = heap_words(MiB);
  REQUIRE(holds(next.receive(3), 3) && gpu.holds(gpu.data, 1));
}

CASE(uploads, are_not_overtaken_by_a_download_in_another_stream) {
  const Gpu slow = Gpu(0, MiB).in_new_stream(), quick = slow.in_new_stream();
  slow.defer(1);
  slow.fill(slow.data, 2);
  quick.fill(quick.data, 3);
  slow.dawdle();
  slow.upload(slow.data, slow.words);
  quick.download(slow.words, quick.data);
  REQUIRE(holds(slow.words, 3) && slow.holds(slow.data, 1));
}

CASE(downloads, wait_for_their_stream) {
  const Gpu gpu;
  check_downloads_wait(gpu);
  check_downloads_wait(gpu.in_new_stream());
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(downloads, wait_for_their_stream_when_direct, .environment = no_shadows) {
  check_downloads_wait(Gpu(0, direct_bytes).in_new_stream());
}

CASE(copies, keep_the_order_of_legacy_and_blocking_streams) {
  check_implicit_order();
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(copies, keep_the_order_of_legacy_and_blocking_streams_when_direct, .environment = no_shadows) {
  check_implicit_order();
  if (can_pin()) REQUIRE_IF_GPUVM(Counters::now().pinned, >, direct_bytes);
}

CASE(downloads, in_the_per_thread_stream_wait_for_no_other) {
  const Gpu gpu = Gpu().in_stream(per_thread_stream), other = gpu.in_new_stream(blocking);
  Flag& gate = other.gate();
  const Flag& earlier_work = gpu.dawdle();
  gpu.fill(gpu.data, 1);
  REQUIRE_MOVES_AT_MOST(edge_bytes, CUDA("cuMemcpyDtoH_v2_ptds", gpu.words.data(), gpu.data, gpu.bytes));
  REQUIRE(earlier_work && holds(gpu.words, 1));
  gate = 1;
}

CASE(downloads, are_over_before_another_stream_changes_the_buffer) {
  const Gpu gpu = Gpu().in_new_stream(), other = gpu.in_new_stream();
  for (Word seed = 1; seed < 9; ++seed) {
    gpu.defer(seed);
    other.fill(gpu.data, 0);
    other.finish();
    REQUIRE(holds(gpu.words, seed));
  }
}

CASE(downloads, feed_an_upload_in_another_stream) {
  const Gpu gpu = Gpu().in_new_stream(), other = gpu.in_new_stream();
  gpu.dawdle();
  REQUIRE_MOVES_AT_MOST(2 * edge_bytes, other.upload(other.data, gpu.defer(1)));
  REQUIRE(other.holds(other.data, 1));
}

CASE(downloads, are_read_while_later_kernels_run) {
  const Gpu gpu;
  gpu.defer(1);
  Flag& gate = gpu.gate();
  REQUIRE(holds(gpu.words, 1));
  gate = 1;
}

CASE(downloads, outlast_their_stream, .modes = once) {
  Gpu gpu = Gpu().in_new_stream();
  gpu.defer(1);
  CUDA("cuStreamDestroy_v2", std::exchange(gpu.stream, nullptr));
  REQUIRE(gpu.uploads_as(1) && holds(gpu.words, 1));
}

CASE(downloads, are_not_torn_by_another_threads_kernels) { check_downloads_are_whole(Gpu()); }
CASE(downloads, are_not_torn_when_direct, .environment = no_shadows) {
  check_downloads_are_whole(Gpu(0, direct_bytes));
}

CASE(threads, run_chains_in_their_own_streams) {
  const Gpu gpu(0, MiB);
  in_threads(gpu, 6, [&](Word number) {
    const Gpu own =
        number % 3 == 0 ? gpu.in_new_stream() : gpu.in_stream(number % 3 == 1 ? per_thread_stream : nullptr);
    own.receive(number);
    for (unsigned step = 1; step <= 20; ++step) {
      own.upload(own.data, own.words);
      own.stir(own.data);
      own.download(own.words, own.data);
      if (step % 7 == 0 || step == 20) REQUIRE(holds(own.words, number, step));
    }
  });
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
  REQUIRE_IF_LAZY(Counters::now().moved(), <, 30 * gpu.bytes);
}

CASE(threads, read_and_upload_one_array_at_once) {
  const Gpu gpu;
  const std::array others{gpu.in_new_stream(), gpu.in_new_stream()};
  for (Word seed = 1; seed < 5; ++seed) {
    gpu.defer(seed);
    in_threads(gpu, 4, [&](Word number) {
      if (number >= others.size()) return REQUIRE(holds(gpu.words, seed));
      others[number].upload(others[number].data, gpu.words);
      REQUIRE(others[number].holds(others[number].data, seed));
    });
  }
}

CASE(threads, leave_results_behind_them) {
  const Gpu gpu = Gpu().in_stream(per_thread_stream);
  in_threads(gpu, 1, [&](Word) { gpu.defer(1); });
  REQUIRE(gpu.uploads_as(1) && holds(gpu.words, 1));
}

// The driver would hold the context's lock for as long as the kernel runs.
CASE(threads, fault_while_another_waits_in_a_small_copy) {
  const Gpu gpu;
  gpu.defer(1);
  Flag& gate = gpu.gate();
  in_threads(gpu, 2, [&](Word number) {
    if (number) {
      usleep(50'000);  // for the copy to begin
      REQUIRE(holds(gpu.words, 1));
      gate = 1;
      return;
    }
    Word first = 0;
    gpu.download({&first, 1}, gpu.data);
    REQUIRE(gate && first == pattern(0, 1));
  });
}

// Managed links, whose buffers come from gpuvm's cache.
#include <barrier>
#include <thread>

#include "api/scene.h"

using namespace api_test;

namespace {

std::vector<Words> managed_arrays(size_t count, size_t bytes, Words (*make)(size_t) = aligned_words) {
  std::vector<Words> arrays(count);
  for (Word seed = 0; seed < count; ++seed) arrays[seed] = linked(make(bytes), seed, managed);
  return arrays;
}

bool is_resident(Words words) { return gpuvm_xlate(words.data(), 0); }

}  // namespace

CASE(cache, allocates_at_first_use) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1, managed);
  REQUIRE(!is_resident(words) && figure(GPUVM_STAT_CACHED_BYTES) == 0);
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, GPUVM_ERROR);
  REQUIRE_ERROR(gpuvm_discard(words.data(), GPUVM_ON_HOST, 0), GPUVM_ESTATE, "no buffer");
  stir(words);
  stir(words);
  REQUIRE_THAT(figure(GPUVM_STAT_CACHED_BYTES), ==, 1 * MiB);
  REQUIRE_THAT(Counters::now().uploaded, ==, 1 * MiB);
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(holds(words, 1, 2));
  set(GPUVM_CTL_DEVICE_BUDGET, 0);
  REQUIRE_THAT(figure(GPUVM_STAT_CACHED_BYTES) + Counters::now().evictions, ==, 0);
}

CASE(cache, four_times_the_budget_gives_the_right_result, .environment = "GPUVM_DEVICE_BUDGET=1M") {
  start();
  forbid_pins();
  const std::vector<Words> arrays = managed_arrays(16, 256 * KiB, heap_words);
  for (int round = 0; round < 3; ++round) {
    for (const Words words : arrays) {
      stir(words);
      REQUIRE_THAT(figure(GPUVM_STAT_CACHED_BYTES), <=, 1 * MiB);
    }
  }
  REQUIRE_THAT(Counters::now().evictions, ==, 3 * 16 - 4);
  for (Word seed = 0; seed < arrays.size(); ++seed) REQUIRE(holds(arrays[seed], seed, 3));
  REQUIRE_THAT(Counters::now().moved(), ==, 3 * (8 * MiB));
}

CASE(cache, evicts_the_least_recently_used) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, 3 * block);
  const std::vector<Words> arrays = managed_arrays(4, block);
  for (const size_t index : {0, 1, 2, 0, 3}) stir(arrays[index]);  // the second use of 0 takes no lock
  REQUIRE(is_resident(arrays[0]) && !is_resident(arrays[1]) && is_resident(arrays[2]));
  REQUIRE_THAT(Counters::now().downloaded, ==, block);
  REQUIRE(is_writable(arrays[1].data()) && holds(arrays[1], 1, 1));
}

CASE(cache, writes_back_only_what_is_dirty) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, 1 * MiB);
  const std::vector<Words> arrays = managed_arrays(2, 1 * MiB);
  REQUIRE(holds(seen_by_kernel(arrays[0]), 0));
  Use(arrays[1], arrays[1].first(words_in(block)), GPUVM_READ_WRITE).stir();
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(seen_by_kernel(arrays[0]), 0));
  REQUIRE_THAT(Counters::now().downloaded, ==, block);
  REQUIRE(holds(arrays[1].first(words_in(block)), 1, 1));
}

CASE(cache, a_set_that_cannot_fit_is_refused_with_nothing_lost) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, 2 * block);
  const std::vector<Words> arrays = managed_arrays(3, block);
  const Words large = linked(aligned_words(3 * block), 9, managed);
  for (const size_t index : {2, 0, 1}) stir(arrays[index]);
  REQUIRE_ERROR(gpuvm_kernel_begin(large.data(), 0, GPUVM_READ_ONLY), GPUVM_EDEVALLOC, "larger than");
  {
    const Use whole(arrays[0], GPUVM_READ_WRITE), part(arrays[1], arrays[1].first(1), GPUVM_READ_ONLY);
    REQUIRE_ERROR(gpuvm_kernel_begin(arrays[2].data(), 0, GPUVM_WRITE_ONLY), GPUVM_EDEVALLOC, "open uses");
    REQUIRE_THAT(gpuvm_kernel_end(arrays[2].data(), 0), ==, GPUVM_ERROR);
    set(GPUVM_CTL_DEVICE_BUDGET, 0);
    whole.stir();
  }
  REQUIRE_THAT(Counters::now().evictions, ==, 1);
  set(GPUVM_CTL_DEVICE_BUDGET, -1);
  stir(large);
  REQUIRE(holds(arrays[0], 0, 2) && holds(arrays[1], 1, 1) && holds(arrays[2], 2, 1) && holds(large, 9, 1));
}

CASE(cache, each_device_has_its_own) {
  start(2);
  set(GPUVM_CTL_DEVICE_BUDGET, block);
  const std::vector<Words> arrays = managed_arrays(2, block);
  stir(arrays[0], 0);
  REQUIRE(holds(seen_by_kernel(arrays[0], 1), 0, 1));
  stir(arrays[1], 0);
  REQUIRE_THAT(Counters::now().evictions, ==, 1);
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);  // the other device still has it
  REQUIRE(holds(arrays[0], 0, 1) && holds(arrays[1], 1, 1));
}

CASE(cache, threads_whose_uses_fit_together_are_never_refused) {
  start();
  constexpr size_t threads = 4, steps = 100;
  set(GPUVM_CTL_DEVICE_BUDGET, threads * block);
  const std::vector<Words> arrays = managed_arrays(3 * threads, block);
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      for (size_t step = 0; step < 3 * steps; ++step) stir(arrays[3 * thread + step % 3]);
    });
  }
  workers.clear();
  for (Word seed = 0; seed < arrays.size(); ++seed) REQUIRE(holds(arrays[seed], seed, steps));
  REQUIRE_THAT(Counters::now().evictions, >=, 2 * threads);
}

CASE(cache, threads_that_begin_one_array_need_room_for_it_once) {
  start();
  const Words words = linked(aligned_words(4 * MiB), 1, managed);
  constexpr size_t rounds = 50;
  std::barrier emptied(2, []() noexcept {
    set(GPUVM_CTL_DEVICE_BUDGET, 0);
    set(GPUVM_CTL_DEVICE_BUDGET, 6 * MiB);
  });
  std::barrier begun(2);
  const auto read = [&] {
    for (size_t round = 0; round < rounds; ++round) {
      emptied.arrive_and_wait();
      const Use reading(words, GPUVM_READ_ONLY);
      begun.arrive_and_wait();
    }
  };
  forbid_pins();
  std::thread other(read);
  read();
  other.join();
  REQUIRE(holds(seen_by_kernel(words), 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, rounds * 4 * MiB);
}

CASE(cache, a_larger_spare_buffer_takes_no_room) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, 8 * block);
  const Words larger = linked(aligned_words(5 * block), 9, managed);
  stir(larger);
  REQUIRE_OK(gpuvm_free(larger.data()));
  const std::vector<Words> arrays = managed_arrays(2, 4 * block);
  const Use first(arrays[0], GPUVM_READ_ONLY), second(arrays[1], GPUVM_READ_ONLY);
  REQUIRE(holds(first.peek(), 0) && holds(second.peek(), 1));
  REQUIRE_THAT(figure(GPUVM_STAT_CACHED_BYTES), ==, 8 * block);
}

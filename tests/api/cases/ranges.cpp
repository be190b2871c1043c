// Kernels that use a part of an array.
#include <thread>

#include "api/scene.h"

using namespace api_test;

CASE(ranges, move_only_their_pages) {
  start();
  const Words words = linked(aligned_words(8 * MiB), 1);
  const size_t first = words_in(1 * MiB) + 10, count = words_in(1 * MiB);
  Use(words, words.subspan(first, count), GPUVM_READ_WRITE).stir();
  REQUIRE_THAT(Counters::now().moved(), ==, 1 * MiB + page_bytes);
  REQUIRE(is_writable(words.data()) && is_writable(&words.back()));
  REQUIRE(holds(words.first(first), 1) && holds(words.subspan(first, count), 1, 1, first));
  REQUIRE(holds(words.subspan(first + count), 1, 0, first + count));
  REQUIRE_THAT(Counters::now().downloaded, ==, 1 * MiB + page_bytes);
  REQUIRE_THAT(Counters::now().uploads_avoided, ==, 0);
}

CASE(ranges, that_are_overwritten_send_only_the_pages_that_they_share) {
  start();
  const Words words = linked(aligned_words(1 * MiB), 1);
  const Words part = words.subspan(100, words_in(block));
  Use(words, part, GPUVM_WRITE_ONLY).fill(2);
  REQUIRE_THAT(Counters::now().moved(), ==, 2 * page_bytes);
  REQUIRE(holds(words.first(100), 1) && holds(part, 2, 0, 100));
  REQUIRE(holds(words.subspan(100 + part.size()), 1, 0, 100 + part.size()));
}

CASE(ranges, leave_the_rest_to_the_host) {
  start();
  for (const size_t split : {1, 5001}) {
    const Words words = linked(heap_words(1 * MiB), 1);
    {
      const Use use(words, words.first(split), GPUVM_READ_WRITE);
      use.stir();
      fill(words.subspan(split), 2, split);
      REQUIRE(holds(Use(words, words.subspan(split), GPUVM_READ_ONLY).peek(), 2, 0, split));
    }
    REQUIRE(holds(words.first(split), 1, 1) && holds(words.subspan(split), 2, 0, split));
  }
}

CASE(ranges, of_one_array_may_be_written_on_several_devices) {
  start(2);
  const Words words = linked(heap_words(4 * MiB), 1);
  const size_t half = words.size() / 2 + 3;
  constexpr int steps = 5;
  for (int step = 0; step < steps; ++step) {
    const Use lower(words, words.first(half), GPUVM_READ_WRITE, 0);
    const Use upper(words, words.subspan(half), GPUVM_READ_WRITE, 1);
    lower.stir();
    upper.stir();
    REQUIRE_ERROR(gpuvm_kernel_begin_range(&words[half - 1], 4, 1, GPUVM_READ_ONLY), GPUVM_ESTATE, "another");
    REQUIRE_THAT(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY), ==, GPUVM_ESTATE);
  }
  REQUIRE_THAT(Counters::now().moved(), <=, 4 * MiB + 8 * page_bytes * steps);
  REQUIRE(holds(words, 1, steps));
}

// Each thread takes turns with a kernel on its own words, while its neighbours do the same in the same pages.
CASE(ranges, of_threads_may_share_pages) {
  start(2);
  constexpr size_t count = 3001, threads = 4, steps = 60;
  const Words words = linked(heap_words(threads * count * sizeof(Word)), 1);
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    workers.emplace_back([=] {
      const Words mine = words.subspan(thread * count, count);
      for (size_t step = 0; step < steps; ++step) {
        const size_t choice = scattered(thread * steps + step, 3);
        if (choice < 2)
          Use(words, mine, GPUVM_READ_WRITE, choice).stir();
        else
          for (Word& word : mine) word = stirred(word);
      }
    });
  }
  workers.clear();
  REQUIRE(holds(words, 1, steps));
}

CASE(ranges, can_be_prefetched) {
  start(2);
  const Words words = linked(aligned_words(1 * MiB), 1, managed);
  REQUIRE_OK(gpuvm_prefetch(words.data(), block, 0));
  REQUIRE_THAT(Counters::now().uploaded, ==, block);
  REQUIRE_OK(gpuvm_prefetch(words.data(), 1 * MiB, all_devices));
  REQUIRE_THAT(Counters::now().uploaded, ==, 2 * MiB);
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, GPUVM_ERROR);
  REQUIRE(holds(seen_by_kernel(words, 1), 1));
  words[0] = 42;
  REQUIRE(seen_by_kernel(words, 0)[0] == 42);
  REQUIRE_THAT(Counters::now().moved(), <=, 2 * MiB + block);
}

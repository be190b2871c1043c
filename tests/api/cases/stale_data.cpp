// Sequences in which it is easy to hand out old bytes.
#include <algorithm>
#include <thread>

#include "api/scene.h"

using namespace api_test;

CASE(stale_data, an_output_that_is_reused_read_only) {
  start();
  for (const Words words : {linked(aligned_words(1 * MiB), 1), linked(heap_words(1 * MiB), 1)}) {
    const Counters before = Counters::now();
    stir(words);
    REQUIRE(holds(seen_by_kernel(words), 1, 1));
    REQUIRE_THAT(before.since().downloaded, <=, page_bytes);
    REQUIRE(holds(words, 1, 1));
  }
}

CASE(stale_data, an_output_that_shares_a_page_with_an_input) {
  start();
  constexpr size_t count = 5000;
  const Words both = mapped_words(2 * count * sizeof(Word));
  const Words input = linked(both.first(count), 1), output = linked(both.last(count), 2);
  for (Word seed = 1; seed < 4; ++seed) {
    fill(input, seed);
    std::ranges::fill(output, 0);
    {
      const Use reading(input, GPUVM_READ_ONLY);
      Use(output, GPUVM_READ_WRITE).add(reading);
    }
    REQUIRE(holds(input, seed) && holds(output, seed));
  }
}

CASE(stale_data, readers_born_after_the_first_fault) {
  start();
  forbid_pins();
  const Words words = linked(aligned_words(2 * MiB), 0);
  for (Word seed = 1; seed < 10; ++seed) {
    overwrite(words, seed);
    touch(words[0]);
    std::jthread readers[4];
    for (std::jthread& reader : readers) reader = std::jthread([=] { REQUIRE(holds(words, seed)); });
  }
  REQUIRE_THAT(Counters::now().moved(), ==, 9 * (2 * MiB));
}

CASE(stale_data, a_new_buffer_where_an_old_one_was_valid) {
  start(2);
  const Words words = linked(heap_words(block), 1);  // the other device keeps the array known
  REQUIRE(holds(seen_by_kernel(words, 0), 1) && holds(seen_by_kernel(words, 1), 1));
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  void* buffer = add_link(words);
  REQUIRE(gpuvm_xlate(words.data(), 0) == buffer && holds(seen_by_kernel(words, 0), 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, 3 * block);
}

// Any mix of calls and touches gives what a plain copy of the arrays does.
CASE(stale_data, random_steps) {
  start(2);
  constexpr size_t bytes = 300 * KiB + 4;
  set(GPUVM_CTL_DEVICE_BUDGET, 2 * bytes + block);
  const Words arrays[] = {heap_words(bytes), aligned_words(bytes), heap_words(bytes), aligned_words(bytes)};
  std::vector<std::vector<Word>> models;
  for (const Words words : arrays) {
    linked(words, 1, models.empty() ? GPUVM_ON_HOST : managed);
    models.emplace_back(words.begin(), words.end());
  }
  uint64_t draws = 0;
  const auto draw = [&](size_t limit) { return scattered(draws++, limit); };
  for (Word step = 0; step < 1500; ++step) {
    const size_t index = draw(std::size(arrays));
    const Words words = arrays[index];
    const size_t first = draw(2) * draw(words.size());
    const size_t count =
        draw(2) ? words.size() - first : 1 + draw(std::min<size_t>(words.size() - first, 9000));
    const Words part = words.subspan(first, count), model = Words(models[index]).subspan(first, count);
    const unsigned number = draw(2);
    switch (draw(8)) {
      case 0:
        Use(words, part, GPUVM_READ_WRITE, number).stir();
        for (Word& word : model) word = stirred(word);
        break;
      case 1:
        Use(words, part, GPUVM_WRITE_ONLY, number).fill(step);
        fill(model, step, first);
        break;
      case 2: REQUIRE(std::ranges::equal(Use(words, part, GPUVM_READ_ONLY, number).peek(), model)); break;
      case 3: REQUIRE(std::ranges::equal(part, model)); break;
      case 4: part.front() = model.front() = step; break;
      case 5: std::ranges::copy(fill(model, step), part.begin()); break;
      case 6: REQUIRE_OK(gpuvm_prefetch(part.data(), part.size_bytes(), number)); break;
      default:
        REQUIRE_OK(gpuvm_unlink(part.data(), number));
        add_link(words, draw(3) ? managed : GPUVM_ON_HOST, number);
    }
  }
  for (size_t index = 0; index < std::size(arrays); ++index)
    REQUIRE(std::ranges::equal(arrays[index], models[index]));
  REQUIRE(Counters::now().evictions > 0 && Counters::now().device_copied > 0);
}

// Begin and end in named queues. A host that waited for a closed gate would never open it.
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "rig/scene.h"

using namespace support;
using gpuvm::Event;

namespace {

constexpr size_t bytes = 1 * MiB, count = words_in(bytes);

Queue main_queue() { return {rig().main_queues[0], 0}; }

void stir_in_main_queue(Array& words) {
  gpuvm::check(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  void* buffer = gpuvm_xlate(words.data(), 0);
  rig().stir(main_queue(), words.size(), buffer, buffer);
  gpuvm::check(gpuvm_kernel_end(words.data(), 0));
}

// Reads a word on another thread, and returns once that is waiting for it.
std::future<Word> start_touch(const Word& word) {
  std::promise<pid_t> thread;
  std::future<Word> seen = std::async(std::launch::async, [&] {
    const volatile Word* address = &word;
    thread.set_value(gettid());
    return Word{*address};
  });
  wait_until_faulted(thread.get_future().get());
  return seen;
}

}  // namespace

CASE(uses, a_reader_follows_its_producer) {
  const Queue first = rig().new_queue(), second = rig().new_queue();
  Array words = patterned(bytes, 1), result(count);
  const Gate open = rig().gate(first);
  stir(first, words);
  copy(second, result, words);
  REQUIRE(!second.record().done());
  open();
  REQUIRE(holds(result, 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
  REQUIRE_THAT(Counters::now().downloaded, ==, bytes);
}

CASE(uses, readers_run_side_by_side_and_a_writer_waits) {
  const Queue slow = rig().new_queue(), quick = rig().new_queue(), writer = rig().new_queue();
  Array words = patterned(bytes, 1), slow_copy(count), quick_copy(count);
  const Gate open = rig().gate(slow);
  copy(slow, slow_copy, words);
  copy(quick, quick_copy, words);
  stir(writer, words);
  const Event written = writer.record();
  REQUIRE(holds(quick_copy, 1));
  REQUIRE(!written.done());
  open();
  REQUIRE(holds(slow_copy, 1));
  REQUIRE(holds(words, 1, 1));
}

CASE(uses, a_touch_waits_for_its_producer_alone) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1), other = patterned(bytes, 2), result(count);
  stir(queue, words);
  const Gate open = rig().gate(queue);
  stir(queue, other);
  copy(queue, result, words);
  REQUIRE(holds(words, 1, 1));
  open();
  REQUIRE(holds(other, 2, 1));
  REQUIRE(holds(result, 1, 1));
}

CASE(uses, a_touch_waits_for_its_part_alone) {
  Array words = patterned(bytes, 1);
  const Queue free = rig().new_queue(), held = rig().new_queue();
  constexpr size_t quarter = count / 4;
  const Gate open = rig().gate(held);
  gpuvm::check(gpuvm_kernel_begin_range_on(&words[0], bytes / 4, 0, GPUVM_READ_WRITE, free.handle));
  gpuvm::check(gpuvm_kernel_begin_range_on(&words[quarter], bytes / 4, 0, GPUVM_READ_WRITE, held.handle));
  void* buffer = gpuvm_xlate(words.data(), 0);
  rig().stir(free, quarter, buffer, buffer);
  gpuvm::check(gpuvm_kernel_end_range_on(&words[quarter], bytes / 4, 0, held.handle));
  gpuvm::check(gpuvm_kernel_end_range_on(&words[0], bytes / 4, 0, free.handle));
  REQUIRE(holds({words.data(), quarter}, 1, 1));
  REQUIRE_THAT(Counters::now().downloaded, ==, bytes / 4);
  open();
  REQUIRE(holds({&words[quarter], 3 * quarter}, 1, 0, quarter));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes / 2);
}

// Each kernel must see the input as it was at its begin, although none has started.
CASE(uses, uploads_wait_their_turn) {
  const Queue queues[] = {rig().new_queue(), rig().new_queue()};
  constexpr size_t large = 4 * MiB;
  Array input(words_in(large));
  std::vector<Array> results;
  const Gate open = rig().gate(queues[0]);
  for (Word step = 0; step < 4; ++step) {
    fill(input, step);
    copy(queues[step % 2], results.emplace_back(input.size()), input);
  }
  fill(input, 9);
  REQUIRE(!queues[1].record().done());
  open();
  for (Word step = 0; step < 4; ++step) REQUIRE(holds(results[step], step));
  REQUIRE(holds(input, 9));
  REQUIRE_THAT(Counters::now().uploaded, ==, 4 * large);
}

// Else the collector would wait for a fault, and the fault for a thread that was stopped with a lock.
CASE(uses, a_waiting_touch_takes_a_collectors_signal_that_is_let_through) {
  static std::atomic<bool> arrived;
  std::signal(SIGPWR, [](int) { arrived = true; });
  const ptrdiff_t blocked = 0;
  gpuvm::check(gpuvm_ctl(GPUVM_CTL_BLOCK_COLLECTOR, nullptr, &blocked));
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  const Gate open = rig().gate(queue);
  stir(queue, words);
  std::promise<pid_t> thread;
  std::jthread reader([&] { thread.set_value(gettid()), REQUIRE(holds(words, 1, 1)); });
  wait_until_faulted(thread.get_future().get());
  REQUIRE(pthread_kill(reader.native_handle(), SIGPWR) == 0);
  while (!arrived) std::this_thread::yield();
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  open();
}

CASE(uses, an_input_with_edges_never_waits) {
  const Queue queue = rig().new_queue();
  gpuvm::Link input(fill(edged_words(bytes), 1));
  Array first(count), second(count);
  const Gate open = rig().gate(queue);
  copy(queue, first, input);
  fill(input, 2);
  copy(queue, second, input);
  open();
  REQUIRE(holds(first, 1) && holds(second, 2));
  stir(queue, input);
  REQUIRE(holds(input, 2, 1));
}

CASE(uses, a_producer_may_be_on_another_device) {
  need_two_devices();
  const Queue here = rig().new_queue(0), there = rig().new_queue(1), later = rig().new_queue(0);
  Array words = patterned(bytes, 1), result(count);
  const Gate open = rig().gate(here);
  stir(here, words);
  copy(there, result, words);
  stir(later, words);  // not before the other device has its copy
  stir(there, words);
  REQUIRE(!later.record().done());
  open();
  REQUIRE(holds(result, 1, 1));
  REQUIRE(holds(words, 1, 3));
}

CASE(uses, a_touch_does_not_wait_for_a_copy_to_another_device) {
  need_two_devices();
  const Queue first = rig().new_queue(0), producer = rig().new_queue(1);
  Array words = patterned(bytes, 1), result(count);
  stir(first, words);
  stir(producer, words);
  const Gate open = rig().gate(first);
  copy(first, result, words);
  REQUIRE(holds(words, 1, 2));
  open();
  REQUIRE(holds(result, 1, 2));
}

CASE(uses, a_waiting_touch_holds_up_no_other_call) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1), result(count);
  const Gate open = rig().gate(queue);
  stir(queue, words);
  std::future<Word> seen = start_touch(words[7]);
  copy(rig().new_queue(), result, words);
  const Event fetched = words.fetch_async();
  open();
  REQUIRE_THAT(seen.get(), ==, stirred(pattern(7, 1)));
  fetched.wait();
  REQUIRE(holds(result, 1, 1));
}

CASE(uses, a_recycled_buffer_brings_its_work_along) {
  const Queue held = rig().new_queue(), queue = rig().new_queue();
  Array result(count);
  const Gate open = rig().gate(held);
  copy(held, result, patterned(bytes, 1));
  Array successor = patterned(bytes, 2);
  stir(queue, successor);
  open();
  REQUIRE(holds(result, 1));
  REQUIRE(holds(successor, 2, 1));
}

CASE(uses, mix_with_those_of_the_main_queue) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  stir_in_main_queue(words);
  const Gate open = rig().gate(main_queue());
  stir_in_main_queue(words);
  stir(queue, words);
  const Event third = queue.record();
  REQUIRE(!third.done());
  std::thread plain([&] {
    gpuvm::check(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY));
    gpuvm::check(gpuvm_kernel_end(words.data(), 0));
    stir_in_main_queue(words);
  });
  open();
  plain.join();
  REQUIRE(holds(words, 1, 4));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
}

CASE(uses, a_small_cache_keeps_the_order) {
  const ptrdiff_t budget = 3 * bytes;
  gpuvm::check(gpuvm_ctl(GPUVM_CTL_DEVICE_BUDGET, nullptr, &budget));
  const Queue queues[] = {rig().new_queue(), rig().new_queue(), rig().new_queue()};
  std::vector<Array> arrays;
  arrays.reserve(8);
  for (Word seed = 0; seed < 8; ++seed) arrays.push_back(patterned(bytes >> seed % 3, seed));
  for (size_t step = 0; step < 5 * arrays.size(); ++step) stir(queues[step % 3], arrays[step % arrays.size()]);
  for (Word seed = 0; seed < 8; ++seed) REQUIRE(holds(arrays[seed], seed, 5));
  REQUIRE_THAT(Counters::now().evictions, >, 0);
}

// Kernels, host reads, host writes and fetches in an irregular order, against the same steps on the host.
CASE(uses, agree_with_a_sequential_model) {
  constexpr size_t small = 256 * KiB;
  std::vector<Queue> queues;
  queues.reserve(4);
  for (unsigned index = 0; index < 4; ++index)
    queues.push_back(rig().new_queue(index % rig().main_queues.size()));
  const auto play = [&](uint64_t draws) {
    const auto draw = [&](size_t limit) { return scattered(draws++, limit); };
    std::vector<Array> arrays;
    std::vector<std::vector<Word>> model;
    for (Word seed = 0; seed < 3; ++seed) {
      arrays.push_back(patterned(small, seed));
      model.emplace_back(arrays.back().begin(), arrays.back().end());
    }
    for (Word step = 0; step < 300; ++step) {
      const size_t one = draw(3), other = (one + 1) % 3, at = draw(words_in(small));
      switch (draw(6)) {
        case 0: arrays[one][at] = model[one][at] = step; break;
        case 1: REQUIRE_THAT(arrays[one][at], ==, model[one][at]); break;
        case 2: arrays[one].fetch_async(); break;
        case 3:
          stir(queues[draw(4)], arrays[one]);
          for (Word& word : model[one]) word = stirred(word);
          break;
        default: copy(queues[draw(4)], arrays[one], arrays[other]), model[one] = model[other];
      }
    }
    for (size_t index = 0; index < 3; ++index) REQUIRE(std::ranges::equal(arrays[index], model[index]));
  };
  const std::jthread second(play, 100'000);
  play(0);
}

CASE(uses, refuse_bad_input) {
  void *const first = rig().new_queue().handle, *const second = rig().new_queue().handle;
  Array array = patterned(bytes, 1);
  Word *const words = array.data(), unknown = 0;
  REQUIRE_THAT(gpuvm_kernel_begin_on(nullptr, 0, GPUVM_READ_ONLY, first), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_kernel_begin_on(words, GPUVM_ALL_DEVICES, GPUVM_READ_ONLY, first), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_kernel_begin_on(words, 0, 0, first), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_kernel_begin_on(&unknown, 0, GPUVM_READ_ONLY, first), ==, GPUVM_EHOSTPTR);
  REQUIRE_THAT(gpuvm_kernel_end_on(words, 0, first), ==, GPUVM_ERROR);

  REQUIRE_THAT(gpuvm_kernel_begin_on(words, 0, GPUVM_READ_ONLY, first), ==, 0);
  REQUIRE_THAT(gpuvm_kernel_begin_on(words, 0, GPUVM_READ_WRITE, second), ==, GPUVM_ESTATE);
  REQUIRE_THAT(gpuvm_kernel_end_on(words, 0, second), ==, GPUVM_ERROR);
  REQUIRE_THAT(gpuvm_kernel_end(words, 0), ==, GPUVM_ERROR);
  REQUIRE_THAT(gpuvm_unlink(words, 0), ==, GPUVM_ESTATE);
  REQUIRE_THAT(gpuvm_kernel_begin_on(words, 0, GPUVM_READ_ONLY, second), ==, 0);
  REQUIRE_THAT(gpuvm_kernel_end_on(words, 0, first), ==, 0);
  REQUIRE_THAT(gpuvm_kernel_end_on(words, 0, second), ==, 0);
  REQUIRE(holds(array, 1));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
}

CASE(uses, a_writer_stays_open_when_a_reader_inside_it_ends) {
  const Queue first = rig().new_queue(), second = rig().new_queue();
  Array words = patterned(bytes, 1), result(count);
  {
    const gpuvm::Use writing(first, update(words));
    gpuvm::Use(first, read(words)).end();
    REQUIRE_THAT(error_of([&] { copy(second, result, words); }), ==, GPUVM_ESTATE);
    rig().stir(first, count, writing.buffer(), writing.buffer());
  }
  copy(second, result, words);
  REQUIRE(holds(result, 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
}

// Asynchronous copies to the host, and the hook on all copies.
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "rig/scene.h"

using namespace support;
using gpuvm::Event;

namespace {

constexpr size_t bytes = 1 * MiB, count = words_in(bytes);
constexpr size_t stride = 1000;  // the hook changes these words and the last, and so every page and edge

std::atomic<unsigned> hook_runs = 0;

bool is_patched(size_t index) { return index % stride == 0 || index == count - 1; }

void flip(void* copy, const void* home, size_t size, void* context) {
  REQUIRE(copy != home && home == context && size == bytes);
  ++hook_runs;
  for (size_t index = 0; index < count; ++index)
    if (is_patched(index)) static_cast<Word*>(copy)[index] ^= 0x01010101;
}

void hook(gpuvm::Link<Word>& words) {
  hook_runs = 0;
  gpuvm::check(gpuvm_set_post_copy(words.data(), flip, words.data()));
}

bool holds_patched(ConstWords words, unsigned stirs) {
  for (size_t index = 0; index < count; ++index)
    if (words[index] != (stirred(pattern(index, 1), stirs) ^ (is_patched(index) ? 0x01010101 : 0)))
      return false;
  return true;
}

// After a kernel has stirred the words once. A byte beside a patched word changes, and one inside another.
void check_that_patches_stay_on_the_host(gpuvm::Link<Word>& words, unsigned device) {
  REQUIRE(holds_patched(words, 1));
  words[1] ^= 0xff;
  words[2 * stride] ^= 0xf0;
  const Word rewritten = words[2 * stride];
  Array seen(count);
  copy(rig().new_queue(device), seen, words);
  REQUIRE_THAT(std::exchange(seen[2 * stride], stirred(pattern(2 * stride, 1))), ==, rewritten);
  seen[1] ^= 0xff;
  REQUIRE(holds(seen, 1, 1));
  REQUIRE_THAT(hook_runs, ==, 1);
}

}  // namespace

CASE(fetching, returns_at_once_and_leaves_nothing_to_fault_on) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  const Gate open = rig().gate(queue);
  stir(queue, words);
  const Event fetched = words.fetch_async();
  REQUIRE(!fetched.done());
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  open();
  fetched.wait();
  REQUIRE_THAT(Counters::now().downloaded, ==, bytes);
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  stir(queue, words);
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
}

CASE(fetching, brings_only_the_pages_named_and_a_queue_can_wait_for_it) {
  const Queue queue = rig().new_queue(), follower = rig().new_queue();
  Array words = patterned(bytes, 1);
  stir(queue, words);
  gpuvm_event fetched = nullptr;
  gpuvm::check(gpuvm_fetch_async(&words[words_in(page_bytes) - 1], 2 * sizeof(Word), &fetched));
  follower.wait_for(Event(fetched));
  follower.record().wait();
  REQUIRE_THAT(Counters::now().downloaded, ==, 2 * page_bytes);
}

CASE(fetching, is_dropped_when_a_later_kernel_overtakes_it) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  const Gate open_first = rig().gate(queue);
  stir(queue, words);
  const Event fetched = words.fetch_async();
  const Gate open_second = rig().gate(queue);
  stir(queue, words);
  open_first();
  fetched.wait();
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  open_second();
  REQUIRE(holds(words, 1, 2));
}

// An end with edges, and an unlink, hold the array while they wait for a kernel that waits for the fetch.
CASE(fetching, does_not_hold_up_a_queue_that_its_array_waits_for) {
  const Queue queue = rig().new_queue();
  constexpr unsigned rounds = 20;
  for (const size_t misalignment : {5, 0}) {
    const Words memory = fill(mapped_words(bytes + page_bytes).subspan(misalignment, count), 1);
    {
      gpuvm::Link words(memory);
      for (unsigned round = 0; round < rounds; ++round) {
        stir(queue, words);
        queue.wait_for(words.fetch_async());
      }
    }
    REQUIRE(holds(memory, 1, rounds));
  }
  REQUIRE_THAT(Counters::now().uploaded, <=, 2 * bytes + 4 * page_bytes);
}

CASE(fetching, goes_on_beside_a_writer_of_its_last_page) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  const Gate open = rig().gate(queue);
  stir(queue, words);
  gpuvm_event fetched = nullptr;
  gpuvm::check(gpuvm_fetch_async(words.data(), bytes / 2 + sizeof(Word), &fetched));
  gpuvm::check(gpuvm_kernel_begin_range_on(&words[count / 2 + 1], 64, 0, GPUVM_READ_WRITE, queue.handle));
  open();
  Event(fetched).wait();
  REQUIRE(holds({words.data(), count / 2}, 1, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  gpuvm::check(gpuvm_kernel_end_range_on(&words[count / 2 + 1], 64, 0, queue.handle));
}

CASE(fetching, may_put_its_event_in_the_array) {
  Array words = patterned(bytes, 1);
  stir(rig().new_queue(), words);
  auto* const place = reinterpret_cast<gpuvm_event*>(words.data());
  gpuvm::check(gpuvm_fetch_async(words.data(), bytes, place));
  Event(*place).wait();
  REQUIRE(holds({&words[2], count - 2}, 1, 1, 2));
  REQUIRE_THAT(Counters::now().downloaded, ==, bytes);
}

CASE(fetching, outlives_its_array) {
  const Queue queue = rig().new_queue();
  const Gate open = rig().gate(queue);
  Event fetched;
  {
    Array words = patterned(bytes, 1);
    stir(queue, words);
    fetched = words.fetch_async();
  }
  open();
  fetched.wait();
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
}

CASE(fetching, refuses_bad_input) {
  Array words = patterned(bytes, 1);
  gpuvm_event event = nullptr;
  REQUIRE_THAT(gpuvm_fetch_async(nullptr, 1, &event), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_fetch_async(words.data(), 1, nullptr), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_fetch_async(words.data(), 0, &event), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_fetch_async(&event, 1, &event), ==, GPUVM_EHOSTPTR);
  REQUIRE_THAT(gpuvm_fetch_async(&words[1], bytes, &event), ==, GPUVM_ERANGE);
  REQUIRE_THAT(gpuvm_set_post_copy(words.data(), nullptr, nullptr), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_set_post_copy(&event, flip, nullptr), ==, GPUVM_EHOSTPTR);
  {
    const gpuvm::Use use(rig().new_queue(), update(words));
    REQUIRE_THAT(gpuvm_fetch_async(words.data(), 1, &event), ==, GPUVM_ESTATE);
    REQUIRE_THAT(gpuvm_set_post_copy(words.data(), flip, nullptr), ==, GPUVM_ESTATE);
  }
  REQUIRE(!event);
  hook(words);
  REQUIRE_THAT(gpuvm_kernel_begin_range(words.data(), page_bytes, 0, GPUVM_READ_ONLY), ==, GPUVM_ESTATE);
}

CASE(hooks, run_once_for_each_copy_however_caused) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1), other(count);
  hook(words);
  words.fetch_async().wait();
  REQUIRE_THAT(hook_runs, ==, 0);

  stir(queue, words);
  words.fetch_async().wait();
  REQUIRE_THAT(hook_runs, ==, 1);
  copy(queue, other, words);
  words.fetch_async().wait();
  REQUIRE(holds_patched(words, 1) && hook_runs == 1);

  stir(queue, words);
  REQUIRE_THAT(words[count / 2 + 1], ==, stirred(pattern(count / 2 + 1, 1), 2));
  REQUIRE_THAT(Counters::now().downloaded, ==, 2 * bytes);
  REQUIRE(holds_patched(words, 2) && hook_runs == 2);

  stir(queue, words);
  gpuvm::check(gpuvm_unlink(words.data(), GPUVM_ALL_DEVICES));
  REQUIRE(hook_runs == 3 && holds_patched(words, 3));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
}

CASE(hooks, run_before_any_thread_sees_the_copy) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  hook(words);
  for (unsigned round = 1; round <= 10; ++round) {
    stir(queue, words);
    const Event fetched = round % 2 ? words.fetch_async() : Event();
    std::vector<std::jthread> readers(4);
    for (std::jthread& reader : readers) reader = std::jthread([&] { REQUIRE(holds_patched(words, round)); });
    readers.clear();
    fetched.wait();
    REQUIRE_THAT(hook_runs, ==, round);
  }
}

CASE(hooks, changes_do_not_go_back) {
  Array words = patterned(bytes, 1);
  hook(words);
  stir(rig().new_queue(), words);
  check_that_patches_stay_on_the_host(words, 0);
}

CASE(hooks, changes_do_not_reach_a_second_device) {
  need_two_devices();
  Array words = patterned(bytes, 1);
  hook(words);
  stir(rig().new_queue(), words);
  check_that_patches_stay_on_the_host(words, 1);
}

CASE(hooks, patch_edges_too) {
  gpuvm::Link words(fill(edged_words(bytes), 1));
  hook(words);
  stir(rig().new_queue(), words);
  REQUIRE_THAT(hook_runs, ==, 1);
  REQUIRE_THAT(Counters::now().downloaded, ==, bytes);
  check_that_patches_stay_on_the_host(words, 0);
}

CASE(hooks, serve_an_array_without_a_whole_page) {
  gpuvm::Link words(fill(heap_words(Rig::group_size * sizeof(Word)), 1));
  const auto clear_first = [](void* copy, const void*, size_t, void*) { *static_cast<Word*>(copy) = 0; };
  gpuvm::check(gpuvm_set_post_copy(words.data(), clear_first, nullptr));
  stir(rig().new_queue(), words);
  REQUIRE(words[0] == 0 && words[1] == stirred(pattern(1, 1)));
  REQUIRE_THAT(Counters::now().downloaded, ==, Rig::group_size * sizeof(Word));
}

// The hook makes every result look the same, so the host's edges never tell that a device's are out of date.
CASE(hooks, do_not_hide_changed_edges_from_another_device) {
  need_two_devices();
  gpuvm::Link words(fill(edged_words(bytes), 1));
  const auto clear = [](void* copy, const void*, size_t size, void*) { memset(copy, 0, size); };
  gpuvm::check(gpuvm_set_post_copy(words.data(), clear, nullptr));
  for (const unsigned device : {0, 1, 0}) stir(rig().new_queue(device), words);
  Array seen(count);
  copy(rig().new_queue(), seen, words);
  REQUIRE(holds(seen, 1, 3));
  REQUIRE_THAT(Counters::now().uploaded, >=, bytes + 2 * page_bytes);
}

CASE(hooks, run_when_nothing_is_protected) {
  const ptrdiff_t off = GPUVM_POLICY_OFF;
  gpuvm::check(gpuvm_ctl(GPUVM_CTL_POLICY, nullptr, &off));
  Array words = patterned(bytes, 1);
  hook(words);
  stir(rig().new_queue(), words);
  check_that_patches_stay_on_the_host(words, 0);
}

CASE(hooks, that_touch_the_array_are_told_so, .says = "a post-copy hook must not", .dies_of = SIGABRT) {
  Array words = patterned(bytes, 1);
  const auto peek = [](void* copy, const void* home, size_t, void*) {
    *static_cast<Word*>(copy) = *static_cast<const Word*>(home);
  };
  gpuvm::check(gpuvm_set_post_copy(words.data(), peek, nullptr));
  stir(rig().new_queue(), words);
  words.fetch_async().wait();
}

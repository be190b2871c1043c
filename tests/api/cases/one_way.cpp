// Copies that the program rules out: for good by a link's flags, or once by gpuvm_discard.
#include <algorithm>

#include "api/scene.h"

using namespace api_test;

CASE(one_way, to_the_device_never_downloads) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1, GPUVM_ON_HOST | GPUVM_HOST_TO_DEVICE);
  stir(words);
  REQUIRE(holds(words, 1) && holds(seen_by_kernel(words), 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, 1 * MiB);
  REQUIRE(holds(seen_by_kernel(fill(words, 2)), 2));
  fill(words, 3);
  REQUIRE_OK(gpuvm_discard(words.data(), GPUVM_ON_HOST, 0));
  REQUIRE(holds(seen_by_kernel(words), 2));
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(holds(words, 3));
  REQUIRE_THAT(Counters::now().downloaded + Counters::now().downloads_avoided, ==, 0);
}

CASE(one_way, to_the_device_keeps_what_a_kernel_overwrote) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1, GPUVM_ON_HOST | GPUVM_HOST_TO_DEVICE);
  overwrite(words, 2);
  REQUIRE(holds(seen_by_kernel(words), 2) && holds(words, 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 0);
  REQUIRE(holds(seen_by_kernel(fill(words, 3)), 3));
}

CASE(one_way, to_the_device_is_reset_by_writing_the_same_bytes) {
  start();
  forbid_pins();
  const Words words =
      linked(aligned_words(2 * block).subspan(5, words_in(block)), 1, GPUVM_ON_HOST | GPUVM_HOST_TO_DEVICE);
  stir(words);
  const Use elsewhere(fill(words, 1), words.subspan(words.size() / 2, 1), GPUVM_READ_ONLY);
  REQUIRE(holds(seen_by_kernel(words), 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 2 * block);
}

CASE(one_way, to_the_host_never_uploads) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1, GPUVM_ON_HOST | GPUVM_DEVICE_TO_HOST);
  Use(words, GPUVM_READ_WRITE).fill(2);
  REQUIRE(holds(words, 2));
  stir(fill(words, 3));
  REQUIRE(holds(words, 2, 1));
  REQUIRE_THAT(Counters::now().uploaded + Counters::now().uploads_avoided, ==, 0);
}

CASE(one_way, to_the_host_cannot_be_updated_once_its_result_has_left) {
  start(2);
  const Words words = linked(aligned_words(block), 1, managed | GPUVM_DEVICE_TO_HOST);
  overwrite(words, 2, 0);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 1, GPUVM_READ_WRITE), GPUVM_ESTATE, "last result");
  overwrite(words, 3, 1);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY), GPUVM_ESTATE, "last result");
  stir(words, 1);
  set(GPUVM_CTL_DEVICE_BUDGET, 0);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 1, GPUVM_READ_WRITE), GPUVM_ESTATE, "last result");
  REQUIRE(holds(words, 3, 1));
  REQUIRE_THAT(Counters::now().moved(), ==, block);
}

CASE(one_way, to_the_host_can_be_updated_only_where_it_has_been_written_since) {
  start();
  const Words words = linked(aligned_words(block), 1, managed | GPUVM_DEVICE_TO_HOST), tile = words.first(1500);
  overwrite(words, 2);
  set(GPUVM_CTL_DEVICE_BUDGET, 0);
  set(GPUVM_CTL_DEVICE_BUDGET, -1);
  Use(words, tile, GPUVM_WRITE_ONLY).fill(3);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE), GPUVM_ESTATE, "last result");
  Use(words, tile, GPUVM_READ_WRITE).stir();
  REQUIRE(holds(tile, 3, 1) && holds(words.subspan(tile.size()), 2, 0, tile.size()));
  Use(words, words.subspan(tile.size()), GPUVM_WRITE_ONLY).fill(4);
  stir(words);
  REQUIRE(holds(tile, 3, 2) && holds(words.subspan(tile.size()), 4, 1, tile.size()));
  REQUIRE_THAT(Counters::now().uploaded, ==, 0);
}

CASE(one_way, to_the_host_misses_only_what_another_device_wrote) {
  start(2);
  const Words words = linked(aligned_words(2 * block), 1, managed | GPUVM_DEVICE_TO_HOST);
  Use(words, words.first(words_in(block)), GPUVM_READ_WRITE, 0).fill(2);
  Use(words, words.last(words_in(block)), GPUVM_READ_WRITE, 1).fill(2);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY), GPUVM_ESTATE, "last result");
  REQUIRE_THAT(Counters::now().moved(), ==, 0);
  REQUIRE(holds(words, 2));
}

CASE(discard, on_the_device_leaves_the_hosts_bytes_as_they_stand) {
  start(2);
  for (const unsigned number : {0U, all_devices}) {
    const Words words = linked(aligned_words(1 * MiB), 1);
    stir(words);
    touch(words.back());
    const Counters before = Counters::now();
    REQUIRE_OK(gpuvm_discard(&words[7], GPUVM_ON_DEVICE, number));
    const size_t fetched = words.size() - words_in(block);
    REQUIRE(is_writable(words.data()) && is_writable(&words.back()));
    REQUIRE(holds(words.first(fetched), 1) && words.back() == stirred(pattern(words.size() - 1, 1)));
    REQUIRE_THAT(before.since().moved(), ==, 0);
    REQUIRE(std::ranges::equal(seen_by_kernel(words), words));
  }
}

CASE(discard, on_the_device_sends_the_edges_again) {
  start();
  const Words words = linked(heap_words(block), 1);
  void* buffer = gpuvm_xlate(words.data(), 0);
  REQUIRE(holds(seen_by_kernel(words), 1));
  device().fill(buffer, {0, words.size()}, 2);
  REQUIRE(!holds(seen_by_kernel(words), 1));
  REQUIRE_OK(gpuvm_discard(words.data(), GPUVM_ON_DEVICE, 0));
  REQUIRE(holds(seen_by_kernel(words), 1));
}

CASE(discard, on_the_host_makes_the_devices_bytes_the_truth) {
  start(2);
  forbid_pins();
  const Words words = linked(heap_words(1 * MiB), 1);
  stir(words);
  REQUIRE(holds(seen_by_kernel(fill(words, 2), 1), 2));
  const Counters before = Counters::now();
  REQUIRE_OK(gpuvm_discard(words.data(), GPUVM_ON_HOST, 0));
  stir(words);
  REQUIRE_THAT(before.since().uploaded, ==, 0);
  REQUIRE(holds(seen_by_kernel(words, 1), 1, 2) && holds(words, 1, 2));
}

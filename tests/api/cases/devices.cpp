// One array on several devices.
#include "api/scene.h"

using namespace api_test;

CASE(devices, pass_an_array_directly) {
  start(2);
  const Words words = linked(aligned_words(1 * MiB), 1);
  for (unsigned step = 0; step < 6; ++step) stir(words, step % 2);
  REQUIRE_THAT(Counters::now().moved(), ==, 1 * MiB);
  REQUIRE_THAT(Counters::now().device_copied, ==, 5 * MiB);
  REQUIRE(holds(words, 1, 6));
}

CASE(devices, that_are_apart_pass_it_through_the_host, .modes = mode::opencl) {
  start(2, 0, true);
  forbid_pins();
  const Words words = linked(heap_words(1 * MiB), 1);
  for (unsigned step = 0; step < 4; ++step) stir(words, step % 2);
  REQUIRE(holds(words, 1, 4));
  REQUIRE_THAT(Counters::now().moved(), ==, 8 * MiB);
  REQUIRE_THAT(Counters::now().device_copied, ==, 0);
}

CASE(devices, read_at_once_until_one_writes) {
  start(2);
  const Words words = linked(heap_words(1 * MiB), 1);
  for (int step = 0; step < 3; ++step) {
    const Use first(words, GPUVM_READ_ONLY, 0), second(words, GPUVM_READ_ONLY, 1);
    REQUIRE(holds(first.peek(), 1) && holds(second.peek(), 1));
  }
  REQUIRE_THAT(Counters::now().moved(), ==, 2 * MiB);
  stir(words, 1);
  REQUIRE(holds(seen_by_kernel(words, 0), 1, 1));
  fill(words, 2);
  REQUIRE(holds(seen_by_kernel(words, 0), 2) && holds(seen_by_kernel(words, 1), 2));
}

CASE(devices, conflicting_uses_are_refused) {
  start(2);
  const Words words = linked(aligned_words(block), 1);
  stir(words);
  {
    const Use writing(words, GPUVM_READ_WRITE, 0);
    writing.stir();
    for (const int usage : {GPUVM_READ_ONLY, GPUVM_WRITE_ONLY, GPUVM_READ_WRITE})
      REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 1, usage), GPUVM_ESTATE, "another device");
    REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), all_devices, GPUVM_READ_ONLY), GPUVM_ESTATE,
                  "another device");
    REQUIRE_ERROR(gpuvm_discard(words.data(), GPUVM_ON_HOST, 1), GPUVM_ESTATE, "another device");
    REQUIRE_THAT(gpuvm_kernel_end(words.data(), 1), ==, GPUVM_ERROR);
  }
  const Use reading(words, GPUVM_READ_ONLY, 0);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 1, GPUVM_READ_WRITE), GPUVM_ESTATE, "another device");
  REQUIRE_THAT(Counters::now().device_copied, ==, 0);
  REQUIRE(holds(words, 1, 2));
}

CASE(devices, all_at_once) {
  start(2);
  const Words words = fill(aligned_words(1 * MiB), 1);
  add_link(words, managed, all_devices);
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), all_devices, GPUVM_READ_WRITE), GPUVM_ESTATE, "one device");
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), all_devices, GPUVM_READ_ONLY));
  REQUIRE_THAT(Counters::now().uploaded, ==, 2 * MiB);
  REQUIRE(holds(seen_by_kernel(words, 0), 1) && holds(seen_by_kernel(words, 1), 1));
  REQUIRE_OK(gpuvm_kernel_end(words.data(), all_devices));
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), all_devices), ==, GPUVM_ERROR);
  REQUIRE_ERROR(gpuvm_discard(words.data(), GPUVM_ON_HOST, all_devices), GPUVM_EARG, "only one");
  stir(words, 1);
  REQUIRE_OK(gpuvm_unlink(words.data(), all_devices));
  REQUIRE_THAT(gpuvm_unlink(words.data(), 0), ==, GPUVM_EHOSTPTR);
  REQUIRE(is_writable(words.data()) && holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 3 * MiB);
}

CASE(devices, unlinking_one_keeps_its_results) {
  start(2);
  const Words words = linked(aligned_words(1 * MiB), 1);
  REQUIRE(holds(seen_by_kernel(words, 1), 1));
  stir(words, 0);
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(!gpuvm_xlate(words.data(), 0));
  stir(words, 1);
  REQUIRE(holds(words, 1, 2));
}

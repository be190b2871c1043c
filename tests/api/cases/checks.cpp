// Bad input gets its code, in the documented order, and changes nothing.
#include <sys/mman.h>

#include <cstring>
#include <set>
#include <string>
#include <thread>

#include "api/scene.h"

using namespace api_test;

constexpr int unknown_flag = 1 << 24;

CASE(checks, before_init) {
  Word word = 0;
  REQUIRE_THAT(gpuvm_library_exists(), ==, 1);
  REQUIRE_ERROR(gpuvm_link(&word, 4, 0, &word, GPUVM_ON_HOST), GPUVM_EARG, "before gpuvm_init");
  REQUIRE(!gpuvm_xlate(&word, 0));
  for (const unsigned number : {0U, all_devices}) {
    REQUIRE_THAT(gpuvm_kernel_begin(&word, number, GPUVM_READ_ONLY), ==, GPUVM_EARG);
    REQUIRE_THAT(gpuvm_kernel_end(&word, number), ==, GPUVM_EARG);
    REQUIRE_THAT(gpuvm_unlink(nullptr, number), ==, GPUVM_EARG);
    REQUIRE_THAT(gpuvm_discard(&word, GPUVM_ON_HOST, number), ==, GPUVM_EARG);
  }
  REQUIRE_THAT(figure<unsigned>(GPUVM_STAT_NDEVS), ==, 0);
  REQUIRE_OK(gpuvm_settle(&word, 4, GPUVM_READ_WRITE));
}

CASE(checks, pre_init) {
  for (const int flags : {0, GPUVM_THREADS_BEFORE_INIT | GPUVM_THREADS_AFTER_INIT, unknown_flag})
    REQUIRE_ERROR(gpuvm_pre_init(flags), GPUVM_EARG, "exactly one");
  REQUIRE_ERROR(gpuvm_pre_init(GPUVM_THREADS_AFTER_INIT), GPUVM_ESTATE, "first");
  REQUIRE_OK(gpuvm_pre_init(GPUVM_THREADS_BEFORE_INIT));
  open_devices(1);
  REQUIRE_OK(gpuvm_pre_init(GPUVM_THREADS_AFTER_INIT));
  start();
  const Words words = linked(heap_words(1 * MiB), 1);
  stir(words);
  REQUIRE(holds(words, 1, 1));
}

CASE(checks, init_can_be_tried_again) {
  void** handles = open_devices(1);
  const int api = back_end().flag;
  void* no_queue = nullptr;
  REQUIRE_ERROR(gpuvm_init(0, handles, api), GPUVM_EARG, "number of devices");
  REQUIRE_ERROR(gpuvm_init(1, handles, GPUVM_STAT), GPUVM_EARG, "neither");
  REQUIRE_ERROR(gpuvm_init(1, nullptr, api | GPUVM_ON_HOST), GPUVM_EARG, "flag");
  REQUIRE_ERROR(gpuvm_init(1, nullptr, GPUVM_API), GPUVM_ENULL, "queues");
  REQUIRE_ERROR(gpuvm_init(1, handles, GPUVM_API), GPUVM_EARG, "both");
  REQUIRE_ERROR(gpuvm_init(1, &no_queue, GPUVM_OPENCL | GPUVM_STAT), GPUVM_ENULL, "queue");
  start(1, GPUVM_WRITER_SIG_BLOCK);
  REQUIRE_ERROR(gpuvm_init(0, handles, api), GPUVM_EARG, "number of devices");
  REQUIRE_ERROR(gpuvm_init(1, nullptr, GPUVM_API), GPUVM_ETWICE, "already");
  REQUIRE_THAT(figure<unsigned>(GPUVM_STAT_NDEVS), ==, 1);
  REQUIRE_THAT(figure<int>(GPUVM_STAT_ENABLED), ==, 0);
}

CASE(checks, a_bad_variable_is_named, .environment = "GPUVM_DEVICE_BUDGET=lots") {
  REQUIRE_ERROR(gpuvm_init(1, open_devices(1), back_end().flag), GPUVM_EARG, "GPUVM_DEVICE_BUDGET must be");
  unsetenv("GPUVM_DEVICE_BUDGET");
  start();
}

CASE(checks, link) {
  start();
  const Words all = heap_words(1 * MiB);
  const Words words = linked(all.subspan(words_in(block), words_in(block)), 1);
  stir(words);
  Word* first = words.data();
  void* buffer = device().buffer(1 * MiB);
  REQUIRE_ERROR(gpuvm_link(nullptr, 0, 9, nullptr, 0), GPUVM_ENULL, "host address");
  REQUIRE_ERROR(gpuvm_link(first, 0, 0, nullptr, GPUVM_ON_HOST), GPUVM_EARG, "zero");
  REQUIRE_ERROR(gpuvm_link(first, block, 1, nullptr, GPUVM_ON_HOST), GPUVM_EARG, "no device");
  for (const int flags :
       {0, GPUVM_ON_HOST | GPUVM_ON_DEVICE, GPUVM_ON_HOST | GPUVM_READ_ONLY, GPUVM_ON_HOST | unknown_flag})
    REQUIRE_ERROR(gpuvm_link(first, block, 0, nullptr, flags), GPUVM_EARG, "flags");
  REQUIRE_ERROR(gpuvm_link(first, 4, 0, nullptr, GPUVM_ON_HOST), GPUVM_ENULL, "buffer");
  for (const Words other : {all, words.first(1), words.last(1), all.first(words_in(block) + 1)})
    REQUIRE_ERROR(gpuvm_link(other.data(), other.size_bytes(), 0, buffer, GPUVM_ON_DEVICE), GPUVM_ERANGE,
                  "overlap");
  REQUIRE_ERROR(gpuvm_link(first, block, 0, buffer, GPUVM_ON_DEVICE), GPUVM_ELINK, "has a link");
  REQUIRE_ERROR(gpuvm_link(first, SIZE_MAX, 0, buffer, GPUVM_ON_HOST), GPUVM_EARG, "address space");
  REQUIRE_THAT(Counters::now().downloaded, <=, page_bytes);
  REQUIRE(holds(words, 1, 1));
  REQUIRE_OK(gpuvm_link(all.data(), block, 0, buffer, GPUVM_ON_HOST | back_end().flag));
}

CASE(checks, a_later_link) {
  start(2);
  const Words words = aligned_words(block);
  add_link(words);
  void* buffer = device(1).buffer(block);
  REQUIRE_ERROR(gpuvm_link(words.data(), block, 1, buffer, GPUVM_ON_DEVICE), GPUVM_ETWICE, "first link");
  REQUIRE_ERROR(gpuvm_link(words.data(), block, 1, buffer, GPUVM_ON_HOST | GPUVM_HOST_TO_DEVICE), GPUVM_EARG,
                "one-way");
  REQUIRE_ERROR(gpuvm_link(words.data(), block, all_devices, nullptr, managed), GPUVM_ELINK, "has a link");
  REQUIRE_ERROR(gpuvm_kernel_begin(words.data(), 1, GPUVM_READ_ONLY), GPUVM_ENOLINK, "no link");
  REQUIRE_ERROR(gpuvm_kernel_end(words.data(), 1), GPUVM_ENOLINK, "no link");
  REQUIRE_ERROR(gpuvm_discard(words.data(), GPUVM_ON_HOST, 1), GPUVM_ENOLINK, "no link");
  REQUIRE(!gpuvm_xlate(words.data(), 1));
  REQUIRE_OK(gpuvm_unlink(words.data(), 1));
  REQUIRE(gpuvm_xlate(words.data(), 0));
}

CASE(checks, flags_that_contradict) {
  start();
  Word* first = aligned_words(block).data();
  void* buffer = device().buffer(block);
  constexpr int both_ways = GPUVM_HOST_TO_DEVICE | GPUVM_DEVICE_TO_HOST;
  REQUIRE_ERROR(gpuvm_link(first, block, 0, buffer, GPUVM_ON_HOST | both_ways), GPUVM_EARG, "both");
  REQUIRE_ERROR(gpuvm_link(first, block, 0, buffer, GPUVM_ON_DEVICE | GPUVM_HOST_TO_DEVICE), GPUVM_EARG,
                "start");
  REQUIRE_ERROR(gpuvm_link(first, block, 0, nullptr, GPUVM_ON_DEVICE | GPUVM_MANAGED), GPUVM_EARG, "start");
  REQUIRE_ERROR(gpuvm_link(first, block, 0, buffer, managed), GPUVM_EARG, "takes no buffer");
  REQUIRE_THAT(gpuvm_unlink(first, 0), ==, GPUVM_EHOSTPTR);
}

CASE(checks, a_buffer_that_is_too_small) {
  start();
  const Words words = fill(aligned_words(4 * MiB), 1);
  for (const int place : {GPUVM_ON_HOST, GPUVM_ON_DEVICE})
    REQUIRE_ERROR(gpuvm_link(words.data(), 4 * MiB, 0, device().buffer(2 * MiB), place), GPUVM_EARG, "smaller");
  REQUIRE_THAT(gpuvm_unlink(words.data(), 0), ==, GPUVM_EHOSTPTR);
  REQUIRE(is_writable(words.data()) && holds(words, 1));
}

CASE(checks, memory_that_cannot_be_protected) {
  start();
  void* buffer = device().buffer(3 * block);
  Word* first = mapped_words(3 * block).data();
  Word* middle = first + words_in(block);
  REQUIRE(mprotect(middle, block, PROT_READ) == 0);
  REQUIRE_ERROR(gpuvm_link(first, 3 * block, 0, buffer, GPUVM_ON_DEVICE), GPUVM_EPROT, "read-only");
  REQUIRE(mprotect(middle, block, PROT_NONE) == 0);
  REQUIRE_ERROR(gpuvm_link(first, 3 * block, 0, buffer, GPUVM_ON_HOST), GPUVM_EPROT, "not readable");
  REQUIRE(munmap(middle, block) == 0);
  REQUIRE_ERROR(gpuvm_link(first, 3 * block, 0, buffer, GPUVM_ON_DEVICE), GPUVM_EPROT, "not mapped");
  REQUIRE(is_writable(first) && !gpuvm_xlate(first, 0));
}

CASE(checks, begin_end_and_unlink) {
  start();
  const Words words = linked(aligned_words(block), 1);
  Word* first = words.data();
  Word stranger = 0;
  stir(words);
  REQUIRE_ERROR(gpuvm_kernel_begin(nullptr, 9, 0), GPUVM_ENULL, "null");
  REQUIRE_ERROR(gpuvm_kernel_begin(&stranger, 1, GPUVM_READ_ONLY), GPUVM_EARG, "no device");
  for (const int flags : {0, GPUVM_READ_ONLY | GPUVM_ON_HOST, GPUVM_READ_ONLY | unknown_flag})
    REQUIRE_ERROR(gpuvm_kernel_begin(&stranger, 0, flags), GPUVM_EARG, "usage");
  REQUIRE_ERROR(gpuvm_kernel_begin(&stranger, 0, GPUVM_READ_ONLY), GPUVM_EHOSTPTR, "no linked array");
  REQUIRE_ERROR(gpuvm_kernel_end(nullptr, 9), GPUVM_ENULL, "null");
  REQUIRE_ERROR(gpuvm_kernel_end(&stranger, 1), GPUVM_EARG, "no device");
  REQUIRE_ERROR(gpuvm_kernel_end(&stranger, 0), GPUVM_EHOSTPTR, "no linked array");
  REQUIRE_ERROR(gpuvm_kernel_end(first, 0), GPUVM_ERROR, "no use");
  REQUIRE_ERROR(gpuvm_unlink(nullptr, 1), GPUVM_EARG, "no device");
  REQUIRE_OK(gpuvm_unlink(nullptr, 0));
  REQUIRE_ERROR(gpuvm_unlink(&stranger, 0), GPUVM_EHOSTPTR, "no linked array");
  REQUIRE(!gpuvm_xlate(nullptr, 0) && !gpuvm_xlate(&stranger, 0) && !gpuvm_xlate(first, 1));
  REQUIRE(!gpuvm_xlate(first, all_devices));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(words, 1, 1));
}

CASE(checks, ranges_discard_and_settle) {
  start();
  const Words words = linked(aligned_words(block - 8), 1);
  Word* first = words.data();
  REQUIRE_ERROR(gpuvm_kernel_begin_range(first, 0, 0, GPUVM_READ_ONLY), GPUVM_EARG, "zero");
  REQUIRE_ERROR(gpuvm_kernel_begin_range(first + 1, block - 8, 0, GPUVM_READ_ONLY), GPUVM_ERANGE,
                "past the end");
  REQUIRE_ERROR(gpuvm_prefetch(first, SIZE_MAX, 0), GPUVM_ERANGE, "past the end");
  REQUIRE_ERROR(gpuvm_prefetch(nullptr, 4, 0), GPUVM_ENULL, "null");
  REQUIRE_ERROR(gpuvm_discard(nullptr, 0, 9), GPUVM_ENULL, "null");
  REQUIRE_ERROR(gpuvm_discard(first, GPUVM_ON_HOST | GPUVM_ON_DEVICE, 0), GPUVM_EARG, "exactly one");
  REQUIRE_ERROR(gpuvm_discard(&first, GPUVM_ON_HOST, 0), GPUVM_EHOSTPTR, "no linked array");
  REQUIRE_ERROR(gpuvm_settle(nullptr, 4, GPUVM_READ_ONLY), GPUVM_ENULL, "null");
  REQUIRE_ERROR(gpuvm_settle(first, 4, 0), GPUVM_EARG, "usage");
  REQUIRE_ERROR(gpuvm_settle(first, SIZE_MAX, GPUVM_READ_ONLY), GPUVM_EARG, "address space");
  REQUIRE_THAT(Counters::now().moved(), ==, 0);
  const Use part(words, words.first(8), GPUVM_READ_ONLY);
  REQUIRE_ERROR(gpuvm_kernel_end(first, 0), GPUVM_ERROR, "exactly these bytes");
  REQUIRE_ERROR(gpuvm_kernel_end_range(first, 4, 0), GPUVM_ERROR, "exactly these bytes");
}

CASE(checks, every_code_has_its_own_message) {
  std::set<std::string> messages;
  for (int code = GPUVM_EAPI - 1; code <= 0; ++code) REQUIRE(messages.insert(gpuvm_strerror(code)).second);
  REQUIRE(strcmp(gpuvm_strerror(1), gpuvm_strerror(GPUVM_EAPI - 1)) == 0);
}

CASE(checks, the_detail_is_the_threads_own) {
  int value = 0;
  REQUIRE_ERROR(gpuvm_stat(0, nullptr), GPUVM_ENULL, "null");
  std::thread([&] {
    REQUIRE(!*gpuvm_error_detail());
    REQUIRE_ERROR(gpuvm_stat(0, &value), GPUVM_EARG, "GPUVM_STAT_");
  }).join();
  REQUIRE_OK(gpuvm_stat(GPUVM_STAT_ENABLED, &value));
  REQUIRE(detail_has("null"));
}

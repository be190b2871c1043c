// gpuvm's allocator, settling, and memory that goes away under a link.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "api/scene.h"
#include "support/unguarded.h"

using namespace api_test;

namespace {

// A system call that no guard sees.
long bare_call(long number, long descriptor, Words words) {
  return unguarded_call(number, descriptor, words.data(), words.size_bytes());
}

}  // namespace

CASE(allocator, gives_arrays_no_edges_whatever_their_size) {
  start();
  for (const size_t bytes : {size_t{4}, page_bytes + 4, 5 * MiB - 12}) {
    const Counters before = Counters::now();
    const Words words = aligned_words(bytes);
    REQUIRE(reinterpret_cast<uintptr_t>(words.data()) % page_bytes == 0 && words.back() == 0);
    void* roomy = device().buffer(bytes + 4);
    device().fill(roomy, {words.size(), 1}, 9);
    REQUIRE_OK(gpuvm_link(fill(words, 1).data(), bytes, 0, roomy, GPUVM_ON_HOST));
    stir(words);
    REQUIRE_THAT(before.since().downloaded, ==, 0);
    REQUIRE(holds(words, 1, 1));
    REQUIRE_THAT(before.since().moved(), ==, 2 * bytes);
    Word beyond = 0;
    device().peek(roomy, words.size(), {&beyond, 1});
    REQUIRE(beyond == pattern(words.size(), 9));
  }
}

CASE(allocator, free_ends_links_with_no_copy) {
  start(2);
  const Words words = fill(aligned_words(block + 4), 1);
  add_link(words);
  add_link(words, managed, 1);
  stir(words, 0);
  {
    const Use use(words, GPUVM_READ_ONLY, 1);
    REQUIRE(holds(use.peek(), 1, 1));
    REQUIRE_ERROR(gpuvm_free(words.data()), GPUVM_ESTATE, "still open");
  }
  REQUIRE_ERROR(gpuvm_free(&words[1]), GPUVM_EHOSTPTR, "not from gpuvm_alloc");
  REQUIRE_OK(gpuvm_free(words.data()));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE_THAT(gpuvm_unlink(words.data(), 0), ==, GPUVM_EHOSTPTR);
  REQUIRE_ERROR(gpuvm_free(words.data()), GPUVM_EHOSTPTR, "freed already");
}

CASE(allocator, needs_no_init_and_refuses_absurd_sizes) {
  REQUIRE_OK(gpuvm_free(fill(aligned_words(block), 1).data()));
  REQUIRE_OK(gpuvm_free(nullptr));
  REQUIRE(!gpuvm_alloc(0) && detail_has("zero"));
  for (const size_t bytes : {SIZE_MAX, SIZE_MAX / 4}) REQUIRE(!gpuvm_alloc(bytes) && detail_has("no memory"));
}

CASE(settle, opens_a_range_to_system_calls) {
  start();
  const Words words = linked(aligned_words(8 * MiB), 1);
  const size_t first = words_in(2 * MiB);
  const Words source = words.subspan(first, 1000), target = words.subspan(3 * first, 1000);
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  stir(words);
  REQUIRE_THAT(bare_call(SYS_write, ends[1], source), ==, -EFAULT);
  REQUIRE_OK(gpuvm_settle(source.data(), source.size_bytes(), GPUVM_READ_ONLY));
  REQUIRE_THAT(bare_call(SYS_write, ends[1], source), ==, source.size_bytes());
  REQUIRE_OK(gpuvm_settle(target.data(), target.size_bytes(), GPUVM_WRITE_ONLY));
  REQUIRE_THAT(bare_call(SYS_read, ends[0], target), ==, target.size_bytes());
  REQUIRE(holds(Use(words, target, GPUVM_READ_ONLY).peek(), 1, 1, first));
  REQUIRE_THAT(Counters::now().downloaded, <=, 2 * block);
  REQUIRE_THAT(Counters::now().uploaded, <=, 8 * MiB + block);
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

CASE(memory, that_is_freed_before_its_unlink_is_not_fetched, .modes = ~mode::unguarded) {
  start();
  const Words words = linked(heap_words(block), 1);
  stir(words);
  void* volatile freed = words.data();
  free(freed);
  const Words next = fill(heap_words(block), 2);
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(holds(next, 2));
  REQUIRE_THAT(Counters::now().downloaded, <=, page_bytes);
}

CASE(memory, that_is_replaced_before_its_unlink_is_left_alone) {
  start();
  const Words unmapped = linked(mapped_words(block), 1), replaced = linked(mapped_words(block), 1);
  stir(unmapped);
  stir(replaced);
  REQUIRE(mmap(replaced.data(), block, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) != MAP_FAILED);
  fill(replaced, 2);
  REQUIRE(munmap(unmapped.data(), block) == 0);
  REQUIRE_OK(gpuvm_unlink(unmapped.data(), 0));
  REQUIRE_OK(gpuvm_unlink(replaced.data(), 0));
  REQUIRE(holds(replaced, 2));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
}

// A pin would keep the old pages, and the device would go on filling those.
CASE(memory, that_moves_often_may_get_new_pages_under_its_link) {
  start();
  const Words words = linked(mapped_words(4 * MiB), 0);
  for (Word seed = 1; seed < 12; ++seed) {
    if (seed % 5 == 0) REQUIRE(madvise(fill(words, 0).data(), 4 * MiB, MADV_DONTNEED) == 0);
    stir(fill(words, seed));
    REQUIRE(holds(words, seed, 1));
  }
}

CASE(memory, that_is_unmapped_and_never_unlinked_survives_eviction_and_exit) {
  start();
  const Words evicted = linked(mapped_words(block), 1, managed), left = linked(mapped_words(2 * block), 1);
  stir(evicted);
  stir(left);
  REQUIRE(munmap(evicted.data(), block) == 0);
  set(GPUVM_CTL_DEVICE_BUDGET, 0);
  REQUIRE_THAT(Counters::now().evictions, ==, 1);
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(munmap(&left[words_in(block)], block) == 0);
}

CASE(memory, is_not_taken_for_unmapped_when_no_descriptor_is_left, .modes = mode::unguarded) {
  start();
  const Words words = linked(mapped_words(block), 1);
  stir(words);
  REQUIRE(holds(seen_by_kernel(words), 1, 1));
  const rlimit none{};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
  REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  REQUIRE(holds(words, 1, 1));
}

CASE(memory, that_is_shared_works_too) {
  start();
  void* memory = mmap(nullptr, 1 * MiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const Words words = linked({static_cast<Word*>(memory), words_in(1 * MiB)}, 1);
  stir(words);
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(words, 1, 1));
}

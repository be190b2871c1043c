// The allocator's promises, for sizes that the pool serves.
#include <malloc.h>

#include <cerrno>
#include <new>
#include <thread>
#include <vector>

#include "pool/gpu.h"

using namespace pool;

namespace {

volatile size_t too_much = SIZE_MAX / 2 - GiB;  // hidden from the compiler, which would warn

bool is_aligned(const void* memory, size_t alignment) {
  return memory && reinterpret_cast<uintptr_t>(memory) % alignment == 0;
}

void* posix_aligned(size_t alignment, size_t bytes) noexcept {
  void* memory = nullptr;
  REQUIRE_THAT(posix_memalign(&memory, alignment, bytes), ==, 0);
  return memory;
}

// With the pool's pin, if the pool can serve the call.
void use(const Gpu& gpu, void* memory, bool is_served = true) {
  REQUIRE_THAT(malloc_usable_size(memory), >=, gpu.bytes);
  const size_t pins = controls().pins_made;
  const Counters before = Counters::now();
  gpu.round_trip(gpu.view(memory));
  if (!is_served) return;
  REQUIRE_IF_GPUVM(before.since().pinned, >=, gpu.bytes);
  REQUIRE_IF_MOCK(controls().pins_made, ==, pins);
}

template <class Life>
void zeroes_after(const Gpu& gpu, Life life) {
  const Words block = gpu.pinned_block();
  life(block);
  free(block.data());
  const Words zeroes = gpu.view(calloc(words_in(gpu.bytes), sizeof(Word)));
  REQUIRE_IF_GPUVM(zeroes.data() == block.data(), ==, true);
  gpu.fill(gpu.data, 1);
  gpu.upload(gpu.data, zeroes);
  REQUIRE(is_zero(zeroes) && gpu.equals(gpu.data, zeroes));
  gpu.round_trip(zeroes);
  free(zeroes.data());
}

}  // namespace

CASE(calloc, zeroes_a_recycled_block) {
  const Gpu first;
  for (const size_t size : {600 * KiB + 4, 8 * MiB + 4}) {
    const Gpu gpu = first.resized(size);
    zeroes_after(gpu, [&](Words block) { fill(block, 2); });
    zeroes_after(gpu, [&](Words block) { gpu.upload(gpu.data, fill(block, 3)); });
    zeroes_after(gpu, [&](Words block) { gpu.receive(block, 4); });
  }
}

CASE(calloc, zeroes_a_block_without_a_pin, .modes = one_publisher, .environment = "GPUVM_PIN_BUDGET=0") {
  const Gpu gpu;
  gpu.frames(2);
  for (Word seed = 1; seed < 5; ++seed) {
    const Words zeroes = gpu.view(calloc(gpu.bytes, 1));
    REQUIRE_THAT(is_block(zeroes.data()), ==, under_gpuvm());
    REQUIRE(is_zero(zeroes));
    free((seed % 2 ? gpu.receive(zeroes, seed) : fill(zeroes, seed)).data());
  }
}

CASE(calloc, zeroes_new_blocks_and_those_made_ahead, .modes = one_publisher) {
  // The allocator then hands out dirty memory.
  REQUIRE(mallopt(M_MMAP_THRESHOLD, 32 * MiB) && mallopt(M_TRIM_THRESHOLD, GiB) && mallopt(M_PERTURB, 0x55));
  const Gpu gpu;
  for (unsigned kept = 0; kept < 10; ++kept) {
    const Words zeroes = gpu.view(calloc(gpu.bytes, 1));
    REQUIRE_IF_GPUVM(is_block(zeroes.data()), ==, kept > 0);
    REQUIRE(is_zero(zeroes));
    gpu.round_trip(zeroes);
  }
}

CASE(realloc, keeps_the_contents) {
  const Gpu gpu;
  Word seed = 0;
  for (const size_t size : {gpu.bytes, gpu.bytes + 4, gpu.bytes - 4, 3 * gpu.bytes, gpu.bytes / 2, KiB}) {
    const Words block = gpu.receive(gpu.pinned_block(), ++seed);
    const Gpu resized = gpu.resized(size);
    const Words array = resized.view(realloc(block.data(), size));
    REQUIRE(holds(array.first(std::min(array.size(), block.size())), seed));
    resized.round_trip(array);
    free(array.data());
  }
}

CASE(realloc, grows_into_a_pooled_size, .modes = one_publisher) {
  const Gpu gpu;
  gpu.warm_up();
  const Words small = fill(gpu.resized(KiB).allocate(), 1);
  const Words array = gpu.view(reallocarray(small.data(), words_in(gpu.bytes), sizeof(Word)));
  REQUIRE(holds(array.first(small.size()), 1));
  use(gpu, array.data(), false);
  free(array.data());
  void* const fresh = realloc(nullptr, gpu.bytes);
  use(gpu, fresh, false);
  free(fresh);
}

CASE(realloc, to_zero_frees, .modes = one_publisher) {
  const Gpu gpu;
  const Words block = gpu.receive(gpu.pinned_block(), 1);
  const Counters before = Counters::now();
  REQUIRE(!realloc(block.data(), 0));  // NOLINT(clang-analyzer-optin.portability.UnixAPI)
  REQUIRE_THAT(before.since().moved(), ==, 0);
  use(gpu, gpu.allocate().data());
}

CASE(realloc, that_fails_leaves_the_block) {
  const Gpu gpu;
  const Words block = gpu.receive(gpu.pinned_block(), 1);
  errno = 0;
  REQUIRE(!realloc(block.data(), too_much) && errno == ENOMEM);
  REQUIRE(holds(block, 1));
  gpu.receive(block, 2);
  errno = 0;
  REQUIRE(!reallocarray(block.data(), too_much, 8) && errno == ENOMEM);
  REQUIRE(gpu.sends(block, 2));
  gpu.round_trip(block);
  free(block.data());
  gpu.warm_up();
}

CASE(alignments, that_are_good_are_met, .modes = one_policy) {
  const Gpu first;
  for (const size_t size : {MiB, 2 * MiB}) {
    const Gpu gpu = first.resized(size);
    gpu.warm_up();
    for (const auto allocate : {aligned_alloc, memalign, posix_aligned})
      for (const size_t alignment : {sizeof(void*), page_bytes, 64 * KiB, 2 * MiB, 16 * MiB}) {
        void* const memory = allocate(alignment, size);
        REQUIRE(is_aligned(memory, alignment));
        use(gpu, memory, alignment <= (size < huge_page_bytes ? page_bytes : huge_page_bytes));
        free(memory);
      }
  }
}

CASE(alignments, to_pages_are_met, .modes = one_policy) {
  const Gpu gpu(MiB + 4);
  gpu.warm_up();
  for (const auto allocate : {valloc, pvalloc}) {
    void* const memory = allocate(gpu.bytes);
    REQUIRE(is_aligned(memory, page_bytes));
    if (allocate == pvalloc) REQUIRE_THAT(malloc_usable_size(memory), >=, MiB + page_bytes);
    use(gpu, memory);
    free(memory);
  }
}

// What becomes of them depends on libc's version, so a size that the pool does not serve is the model.
CASE(alignments, that_are_bad_are_left_to_libc, .modes = one_policy) {
  const Gpu gpu;
  gpu.warm_up();
  for (const size_t alignment : {size_t{0}, size_t{3}, size_t{24}, 3 * page_bytes, 4 * GiB + 64, SIZE_MAX}) {
    void* untouched = &untouched;
    REQUIRE(posix_memalign(&untouched, alignment, gpu.bytes) == EINVAL && untouched == &untouched);
    for (const auto allocate : {aligned_alloc, memalign}) {
      const auto outcome = [&](size_t size) {
        errno = 0;
        void* const memory = allocate(alignment, size);
        free(memory);
        return memory ? 0 : errno;
      };
      REQUIRE_THAT(outcome(gpu.bytes), ==, outcome(3 * gpu.bytes));
    }
  }
  void* memory = nullptr;
  for (const size_t too_small : {1, 2, 4}) REQUIRE(posix_memalign(&memory, too_small, gpu.bytes) == EINVAL);
}

CASE(usable_size, is_the_programs_to_fill, .modes = one_publisher) {
  const Gpu gpu(3 * MiB + 4);
  gpu.warm_up();
  std::vector<Words> arrays;
  for (const size_t size : {gpu.bytes - 200 * KiB, gpu.bytes, gpu.bytes + 200 * KiB}) {
    auto* const memory = static_cast<Word*>(malloc(size));
    REQUIRE_THAT(malloc_usable_size(memory), >=, size);
    arrays.push_back(fill({memory, words_in(malloc_usable_size(memory))}, arrays.size()));
  }
  for (Word seed = 0; seed < arrays.size(); ++seed) REQUIRE(holds(arrays[seed], seed));
  const Counters before = Counters::now();
  gpu.receive(arrays[1].first(words_in(gpu.bytes)), 5);
  REQUIRE_THAT(words_in(malloc_usable_size(arrays[1].data())), ==, arrays[1].size());
  REQUIRE_THAT(before.since().faults, ==, 0);
  for (const Words array : arrays) free(array.data());
}

CASE(new_and_delete, recycle_blocks, .modes = one_policy) {
  const Gpu gpu;
  gpu.warm_up();
  Word* const array = new Word[words_in(gpu.bytes)];
  use(gpu, array);
  delete[] array;

  void* memory = operator new(gpu.bytes, std::nothrow);
  use(gpu, memory);
  operator delete(memory, std::nothrow);

  constexpr std::align_val_t alignment{64 * KiB};
  memory = operator new(gpu.bytes, alignment);
  REQUIRE(is_aligned(memory, 64 * KiB));
  use(gpu, memory);
  operator delete(memory, alignment);

  std::vector<Word> vector(words_in(gpu.bytes));
  REQUIRE(is_zero(vector));
  use(gpu, vector.data());
  gpu.receive(vector, 1);
  vector.push_back(pattern(vector.size(), 1));
  REQUIRE(holds(vector, 1));
}

CASE(error_numbers, are_kept_by_calls_that_succeed) {
  const Gpu gpu;
  gpu.warm_up();
  for (unsigned step = 0; step < 4; ++step) {
    errno = EDOM;
    void* const blocks[] = {calloc(gpu.bytes, 1), malloc(gpu.bytes), posix_aligned(64, gpu.bytes)};
    REQUIRE_THAT(errno, ==, EDOM);
    for (void* block : blocks) {
      gpu.round_trip(gpu.view(block));
      gpu.receive(gpu.view(block), step);
      errno = EDOM;
      free(block);
      REQUIRE_THAT(errno, ==, EDOM);
    }
  }
}

CASE(error_numbers, are_set_by_calls_that_fail, .modes = one_policy) {
  const Gpu gpu;
  gpu.warm_up();
  errno = 0;
  REQUIRE(!malloc(too_much) && errno == ENOMEM);
  errno = 0;
  volatile size_t wraps_to_pooled_size = SIZE_MAX / 2 + 1 + gpu.bytes / 2;
  REQUIRE(!calloc(wraps_to_pooled_size, 2) && errno == ENOMEM);
  gpu.warm_up();
}

CASE(free, on_another_thread_recycles) {
  const Gpu gpu;
  Words block = gpu.pinned_block();
  for (Word seed = 0; seed < 4; ++seed) {
    gpu.receive(block, seed);
    std::thread([&] { free(block.data()); }).join();
    std::thread([&] { block = gpu.allocate(); }).join();
    use(gpu, block.data());
  }
}

// These two programs are wrong, but often lucky. The pool must not be what ends their luck.
CASE(free, of_a_queued_uploads_source_does_not_recycle_it, .modes = ~mode::plain) {
  const Gpu gpu;
  const Words source = fill(gpu.pinned_block(), 1);
  gpu.stall();
  gpu.start_upload(gpu.data, source);
  free(source.data());
  const Words next = fill(gpu.allocate(), 2);
  REQUIRE(gpu.holds(gpu.data, 1) && holds(next, 2));
  gpu.round_trip(next);
}

CASE(free, of_a_queued_downloads_target_spares_the_next_owner, .modes = ~mode::plain) {
  const Gpu gpu;
  gpu.warm_up();
  for (Word seed = 1; seed < 4; ++seed) {
    const Words target = gpu.allocate();
    gpu.round_trip(target);
    gpu.stall();
    gpu.start_download(target, gpu.data);
    free(target.data());
    const Words next = fill(gpu.allocate(), seed);
    gpu.finish();
    REQUIRE(holds(next, seed) && gpu.sends(next, seed));
    free(next.data());
  }
}

// gpuvm_alloc takes its arrays from the pool.
#include <gpuvm.h>
#include <sys/mman.h>

#include "pool/gpu.h"

using namespace pool;

namespace {

const Suite suite(mode::linked);

struct Linker : Gpu {
  explicit Linker(size_t size = array_bytes) : Gpu(size) {
    REQUIRE_THAT(gpuvm_init(1, reinterpret_cast<void**>(&queue), GPUVM_OPENCL), ==, 0);
  }

  Words linked_zeroes() const {
    const Words array = view(gpuvm_alloc(bytes));
    REQUIRE(is_zero(array));
    REQUIRE_THAT(gpuvm_link(array.data(), bytes, 0, data, GPUVM_ON_HOST), ==, 0);
    return array;
  }

  Words stir_on_device(Words array) const {
    REQUIRE_THAT(gpuvm_kernel_begin(array.data(), 0, GPUVM_READ_WRITE), ==, 0);
    stir(data);
    REQUIRE_THAT(gpuvm_kernel_end(array.data(), 0), ==, 0);
    return array;
  }

  void use(Words array, Word seed) const {
    REQUIRE(support::holds(stir_on_device(support::fill(array, seed)), seed, 1));
  }

  void lives(Word count) const {
    for (Word seed = 0; seed < count; ++seed) {
      const Words array = linked_zeroes();
      use(array, seed);
      REQUIRE_THAT(gpuvm_free(array.data()), ==, 0);
    }
  }
};

void recycles(size_t bytes) {
  const Linker gpu(bytes);
  gpu.lives(3);
  const size_t pins = controls().pins_made;
  const Counters before = Counters::now();
  gpu.lives(6);
  REQUIRE_IF_MOCK(controls().pins_made, ==, pins);
  REQUIRE_THAT(before.since().pinned, >=, 12 * (bytes - page_bytes));
}

}  // namespace

CASE(allocator, recycles_zeroed_arrays_with_their_pins) { recycles(4 * MiB); }

CASE(allocator, recycles_arrays_of_an_odd_size) { recycles(MiB + 1000); }

CASE(allocator, zeroes_an_array_whose_result_was_never_fetched) {
  const Linker gpu;
  gpu.lives(3);
  const Words array = gpu.stir_on_device(fill(gpu.linked_zeroes(), 1));
  const Counters before = Counters::now();
  REQUIRE_THAT(gpuvm_free(array.data()), ==, 0);
  REQUIRE_THAT(before.since().downloaded, ==, 0);
  REQUIRE(gpu.linked_zeroes().data() == array.data());
  gpu.use(array, 2);
}

CASE(allocator, refuses_to_free_a_spare) {
  const Linker gpu;
  gpu.lives(3);
  void* const array = gpuvm_alloc(gpu.bytes);
  REQUIRE_THAT(gpuvm_free(array), ==, 0);
  REQUIRE_THAT(gpuvm_free(array), ==, GPUVM_EHOSTPTR);
  REQUIRE(gpuvm_alloc(gpu.bytes) == array && gpuvm_alloc(gpu.bytes) != array);
}

CASE(allocator, does_not_recycle_a_protection) {
  const Linker gpu;
  gpu.lives(3);
  const Words array = gpu.linked_zeroes();
  gpu.use(array, 1);
  REQUIRE(mprotect(array.data(), gpu.bytes, PROT_READ) == 0);
  REQUIRE_THAT(gpuvm_free(array.data()), ==, 0);
  gpu.lives(3);
}

CASE(allocator, keeps_no_pin_of_discarded_pages) {
  const Linker gpu;
  gpu.lives(3);
  const Words array = gpu.linked_zeroes();
  gpu.use(array, 1);
  REQUIRE(madvise(array.data(), gpu.bytes, MADV_DONTNEED) == 0);
  gpu.use(array, 2);
  REQUIRE_THAT(gpuvm_free(array.data()), ==, 0);
  gpu.lives(3);
}

CASE(allocator, serves_both_sides_of_a_fork) {
  const Linker gpu;
  gpu.lives(3);
  const Words array = gpu.stir_on_device(fill(gpu.linked_zeroes(), 1));
  in_child([&] {
    REQUIRE(holds(array, 1, 1) && gpuvm_free(array.data()) == 0);
    REQUIRE(is_zero(gpu.view(gpuvm_alloc(gpu.bytes))));
  });
  gpu.use(array, 2);
  REQUIRE_THAT(gpuvm_free(array.data()), ==, 0);
  gpu.lives(3);
}

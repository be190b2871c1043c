// A program may do to a block's pages what it may do to any others. The pin must not outlive the pages, and the
// next owner must not inherit the change through the pool.
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "pool/gpu.h"

using namespace pool;

namespace {

// The block holds pattern 1, and the part is its second quarter.
template <class Change>
void stays_exact_after(Change change) {
  const Gpu gpu;
  gpu.warm_up();
  for (const bool is_deferred : {true, false}) {
    const Words block = gpu.view(aligned_alloc(page_bytes, gpu.bytes));
    REQUIRE_IF_GPUVM(is_block(block.data()), ==, true);
    gpu.round_trip(block);
    is_deferred ? gpu.receive(block, 1) : fill(block, 1);
    change(gpu, block, block.subspan(block.size() / 4, block.size() / 4));
    for (unsigned step = 0; step < 2; ++step) gpu.round_trip(block);
    free(block.data());
    const Words zeroes = gpu.view(calloc(gpu.bytes, 1));
    REQUIRE(is_zero(zeroes));
    gpu.round_trip(zeroes);
    free(zeroes.data());
    gpu.frames(2);
  }
}

void advise(Words pages, int advice) { REQUIRE(madvise(pages.data(), pages.size_bytes(), advice) == 0); }
void protect(Words pages, int access) { REQUIRE(mprotect(pages.data(), pages.size_bytes(), access) == 0); }

void require_zeroed(const Gpu& gpu, Words block, Words part) {
  gpu.upload(gpu.data, block);
  REQUIRE(is_zero(part) && holds(block.first(part.size()), 1));
  REQUIRE(holds(block.subspan(2 * part.size()), 1, 0, 2 * part.size()) && gpu.equals(gpu.data, block));
}

bool is_mapped(Words pages) { return msync(pages.data(), pages.size_bytes(), MS_ASYNC) == 0; }

}  // namespace

CASE(pages, are_made_read_only) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    protect(part, PROT_READ);
    REQUIRE(gpu.sends(block, 1) && holds(block, 1));
    REQUIRE(getentropy(part.data(), 4) == -1 && errno == EFAULT);
    protect(part, PROT_READ | PROT_WRITE);
  });
}

CASE(pages, are_closed_and_opened) {
  stays_exact_after([](const Gpu&, Words block, Words) {
    protect(block, PROT_NONE);
    protect(block, PROT_READ | PROT_WRITE);
    REQUIRE(holds(block, 1));
  });
}

CASE(pages, are_discarded) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    advise(part, MADV_DONTNEED);
    require_zeroed(gpu, block, part);
  });
}

CASE(pages, are_mapped_anew) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    REQUIRE(mmap(part.data(), part.size_bytes(), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == part.data());
    require_zeroed(gpu, block, part);
  });
}

CASE(pages, are_freed_lazily, .modes = one_publisher) {
  stays_exact_after([](const Gpu&, Words block, Words) {
    advise(block, MADV_FREE);
    advise(block, MADV_PAGEOUT);
  });
}

CASE(pages, get_harmless_advice, .modes = one_publisher) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    for (const int advice : {MADV_WILLNEED, MADV_COLD, MADV_PAGEOUT, MADV_RANDOM, MADV_DONTDUMP})
      advise(part, advice);
    REQUIRE(gpu.sends(block, 1) && holds(block, 1));
  });
}

CASE(pages, are_kept_from_children, .modes = one_publisher) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    advise(part, MADV_DONTFORK);
    REQUIRE(gpu.sends(block, 1));
    gpu.receive(block, 2);
    in_child([&] { REQUIRE(!is_mapped(part) && holds(block.first(part.size()), 2)); });
    REQUIRE(holds(block, 2));
    advise(part, MADV_DOFORK);
  });
}

CASE(pages, are_wiped_for_children, .modes = one_publisher) {
  stays_exact_after([](const Gpu& gpu, Words block, Words part) {
    advise(part, MADV_WIPEONFORK);
    gpu.receive(block, 2);
    in_child([&] { REQUIRE(is_zero(part) && holds(block.first(part.size()), 2)); });
    REQUIRE(holds(block, 2));
    advise(part, MADV_KEEPONFORK);
  });
}

CASE(pages, are_locked, .modes = one_publisher) {
  stays_exact_after([](const Gpu&, Words block, Words part) {
    if (mlock(part.data(), part.size_bytes()) != 0) skip("memory cannot be locked here");
    REQUIRE(holds(block, 1));
  });
}

CASE(pages, back_a_buffer_of_the_programs, .modes = one_publisher) {
  stays_exact_after([](const Gpu& gpu, Words block, Words) {
    cl_mem wrapper = gpu.buffer(gpu.bytes, CL_MEM_USE_HOST_PTR, block.data());
    gpu.stir(wrapper);
    REQUIRE(gpu.holds(wrapper, 1, 1));
    REQUIRE_CL(clReleaseMemObject(wrapper));
  });
}

// As NumPy does for every array.
CASE(pages, advised_to_be_huge_keep_their_pin, .modes = both_policies) {
  const Gpu gpu;
  const Words block = gpu.pinned_block();
  const size_t pins = controls().pins_made;
  madvise(block.data(), gpu.bytes, MADV_HUGEPAGE);
  gpu.round_trip(block);
  free(block.data());
  gpu.warm_up();
  REQUIRE_IF_MOCK(controls().pins_made, ==, pins);
}

// libc gives a mapping of this size back, and the advice with it.
CASE(pages, leave_no_advice_to_the_next_owner, .modes = both_policies) {
  const Gpu gpu;
  const Words block = gpu.pinned_block();
  advise(block, MADV_DONTFORK);
  free(block.data());
  const Words next = gpu.receive(gpu.allocate(), 1);
  in_child([&] { REQUIRE(holds(next, 1)); });
}

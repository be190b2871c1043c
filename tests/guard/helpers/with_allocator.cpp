// with_allocator CASE/MODE: checks for whichever allocator is linked or preloaded.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "pool/direct.h"
#include "support/harness/scene.h"

using namespace pool;

extern "C" {
extern void (*copied_release)(void*);
void release_by_call(void*), release_by_relocation(void*), release_by_early_look_up(void*);

void *__libc_malloc(size_t), *__libc_realloc(void*, size_t), __libc_free(void*);

#define WEAK [[gnu::weak]]
WEAK void *mallocx(size_t, int), *rallocx(void*, size_t, int);
WEAK size_t xallocx(void*, size_t, size_t, int);
WEAK void dallocx(void*, int), sdallocx(void*, size_t, int);
WEAK int mallctl(const char*, void*, size_t*, void*, size_t);
WEAK void *tc_malloc(size_t), *tc_new(size_t), *tc_realloc(void*, size_t);
WEAK void tc_free(void*), tc_cfree(void*), tc_free_sized(void*, size_t), tc_delete_sized(void*, size_t);
WEAK void *mi_malloc(size_t), *mi_realloc(void*, size_t), *mi_expand(void*, size_t);
WEAK void *mi_heap_new(), *mi_heap_get_default(), *mi_heap_set_default(void*);
WEAK void *mi_heap_malloc(void*, size_t), *mi_heap_realloc(void*, void*, size_t);
WEAK void mi_free(void*), mi_free_size(void*, size_t), mi_heap_destroy(void*);
WEAK int mi_reallocarr(void*, size_t, size_t);
WEAK void *scalable_malloc(size_t), *scalable_realloc(void*, size_t);
WEAK void scalable_free(void*);
}

namespace {

// A block of the pool for so many bytes is in a larger size class.
constexpr size_t bytes = 3 * MiB + 600 * KiB;
constexpr std::align_val_t wide{256};

using Allocate = void* (*)();
using Release = void (*)(void*);
using Resize = void* (*)(void*, size_t);

void* by_malloc() { return malloc(bytes); }
void* by_new() { return operator new(bytes); }
void* by_aligned_new() { return operator new(bytes, wide); }

template <class Function>
Function from_late_library(const char* name) {
  void* library = dlopen(build_path("lib/libguard_late_release.so").c_str(), RTLD_LAZY | RTLD_LOCAL);
  REQUIRE(library);
  return reinterpret_cast<Function>(dlsym(library, name));
}

struct Way {
  const char* name;
  Allocate allocate;
  Release release;
  bool is_pooled = true;
};

std::vector<Way> ways() {
#define WAY(allocation, ...)                                                         \
  Way {                                                                              \
#__VA_ARGS__, []() -> void* { return allocation; }, [](void* p) { __VA_ARGS__; } \
  }
  std::vector<Way> all{
      WAY(by_malloc(), free(p)),
      WAY(aligned_alloc(64, bytes), free(p)),
      WAY(by_malloc(), copied_release(p)),
      WAY(by_new(), operator delete(p)),
      WAY(by_new(), operator delete(p, bytes)),
      WAY(operator new[](bytes), operator delete[](p)),
      WAY(operator new[](bytes), operator delete[](p, bytes)),
      WAY(operator new(bytes, std::nothrow), operator delete(p, std::nothrow)),
      WAY(operator new[](bytes, std::nothrow), operator delete[](p, std::nothrow)),
      WAY(by_aligned_new(), operator delete(p, wide)),
      WAY(by_aligned_new(), operator delete(p, bytes, wide)),
      WAY(operator new[](bytes, wide), operator delete[](p, wide)),
      WAY(operator new[](bytes, wide), operator delete[](p, bytes, wide)),
      WAY(operator new(bytes, wide, std::nothrow), operator delete(p, wide, std::nothrow)),
      WAY(operator new[](bytes, wide, std::nothrow), operator delete[](p, wide, std::nothrow)),
      WAY(by_new(), release_by_call(p)),
      WAY(by_new(), release_by_relocation(p)),
      WAY(by_new(), release_by_early_look_up(p)),
      WAY(by_new(), from_late_library<Release>("release_by_call")(p)),
      WAY(by_new(), from_late_library<Release>("release_by_relocation")(p)),
  };
  const auto add_if = [&](bool is_there, std::initializer_list<Way> more) {
    if (is_there) all.insert(all.end(), more);
  };
  add_if(mallocx, {WAY(by_malloc(), dallocx(p, 0)),
                   WAY(by_malloc(), sdallocx(p, bytes, 0)),
                   {"mallocx", [] { return mallocx(bytes, 0); }, free, false}});
  add_if(tc_free, {WAY(tc_malloc(bytes), tc_free(p)), WAY(by_malloc(), tc_cfree(p)),
                   WAY(by_malloc(), tc_free_sized(p, bytes)), WAY(tc_new(bytes), tc_delete_sized(p, bytes))});
  add_if(mi_free, {WAY(mi_malloc(bytes), mi_free(p)), WAY(by_malloc(), mi_free_size(p, bytes))});
  add_if(scalable_free, {WAY(scalable_malloc(bytes), free(p)), WAY(by_malloc(), scalable_free(p))});
  return all;
}

std::vector<Resize> resizes() {
  std::vector<Resize> all{realloc, [](void* p, size_t n) { return reallocarray(p, n, 1); }};
  if (rallocx) all.push_back([](void* p, size_t n) { return rallocx(p, n, 0); });
  if (xallocx) all.push_back([](void* p, size_t n) { return xallocx(p, n, 0, 0), p; });
  if (tc_realloc) all.push_back(tc_realloc);
  if (scalable_realloc) all.push_back(scalable_realloc);
  if (!mi_realloc) return all;
  all.insert(all.end(), {mi_realloc, [](void* p, size_t n) { return mi_expand(p, n), p; },
                         [](void* p, size_t n) { return mi_heap_realloc(mi_heap_get_default(), p, n); },
                         [](void* p, size_t n) { return mi_reallocarr(static_cast<void*>(&p), n, 1), p; }});
  return all;
}

Words words_at(void* block, size_t size = bytes) {
  REQUIRE(block);
  return {static_cast<Word*>(block), words_in(size)};
}

Words deferred(const Device& device, void* block, Word seed) {
  const Counters before = Counters::now();
  const Words words = device.produce(words_at(block), seed);
  REQUIRE_IF_LAZY(before.since().deferred, ==, 1);
  return words;
}

// Linux shows the flag whether or not it has huge pages to spare.
bool asks_for_huge_pages(const void* memory) {
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) return true;
  std::ifstream mappings("/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(mappings, line);) {
    if (void* begin = nullptr, *end = nullptr; sscanf(line.c_str(), "%p-%p", &begin, &end) == 2)
      is_inside = begin <= memory && memory < end;
    if (is_inside && line.starts_with("VmFlags:")) return line.find(" hg") != line.npos;
  }
  return false;
}

// A release that gpuvm missed would leave the result to be fetched when the memory is next used.
void results_die_with_their_blocks(const Device& device) {
  for (const Way& way : ways()) {
    fprintf(stderr, "%s\n", way.name);
    void* const block = way.allocate();
    REQUIRE(holds(deferred(device, block, 1), 1));
    deferred(device, block, 2);
    const Counters before = Counters::now();
    way.release(block);
    free(fill(words_at(by_malloc()), 3).data());
    REQUIRE_IF_LAZY(before.since().moved() + before.since().faults, ==, 0);
  }
}

// A fault inside the allocator might never be served.
void resized_blocks_keep_their_results(const Device& device) {
  for (const Resize resize : resizes()) {
    for (const size_t size : {3 * bytes, bytes / 4}) {
      void* const block = deferred(device, by_malloc(), 1).data();
      const Counters before = Counters::now();
      const Words resized = words_at(resize(block, size), std::min(size, bytes));
      REQUIRE_IF_LAZY(before.since().faults, ==, 0);
      REQUIRE(holds(resized, 1));
      free(resized.data());
    }
  }
}

// They lie in mappings that the allocator made, but gpuvm would not see them go.
void unseen_blocks_are_not_protected(const Device& device) {
  if (!mi_heap_new) return;
  void* const heap = mi_heap_new();
  const Counters before = Counters::now();
  REQUIRE(holds(device.produce(words_at(mi_heap_malloc(heap, bytes)), 1), 1));
  REQUIRE_THAT(before.since().deferred, ==, 0);
  mi_heap_destroy(heap);
}

// The handler frees a result. Debian's mimalloc is built as C, and aborts where the others throw.
void new_fails_as_usual(const Device& device) {
  static const volatile size_t too_much = SIZE_MAX / 4;
  static void* spare;
  REQUIRE(!operator new(too_much, std::nothrow));
  if (mi_malloc) return;
  spare = deferred(device, by_new(), 1).data();
  std::set_new_handler([] {
    operator delete(std::exchange(spare, nullptr), bytes);
    std::set_new_handler(nullptr);
  });
  [[maybe_unused]] const uint64_t faults = Counters::now().faults;
  try {
    operator delete(operator new(too_much));
    REQUIRE(!"thrown");
  } catch (const std::bad_alloc&) {
    REQUIRE(!spare);
  }
  const Words next = fill(words_at(by_new()), 2);
  REQUIRE_IF_LAZY(Counters::now().faults, ==, faults);
  operator delete(deferred(device, next.data(), 3).data());
}

// A new thread's memory is committed piece by piece. Reading forwards would fetch the end ahead of time.
void neighbours_leave_a_result_protected(const Device& device) {
  Words words;
  void* neighbour = nullptr;
  int allocated = 0, produced = 0;
  std::thread owner([&] {
    words = words_at(malloc(8 * MiB), 8 * MiB);
    raise_flag(allocated), await_flag(produced);
    neighbour = malloc(3 * MiB);
  });
  await_flag(allocated);
  device.produce(words, 1);
  raise_flag(produced);
  owner.join();
  const size_t near_end = words.size() - words_in(2 * page_bytes);
  REQUIRE(neighbour && words[near_end] == pattern(near_end, 1));
  free(neighbour), free(words.data());
}

void threads_and_children_share_the_allocator(const Device& device) {
  std::jthread threads[3];
  for (Word thread = 0; thread < std::size(threads); ++thread)
    threads[thread] = std::jthread([thread, own = device.with_new_queue()] {
      for (Word round = 0; round < 8; ++round) {
        std::vector<Word> result(words_in(bytes >> round % 3));
        REQUIRE(holds(own.produce(result, thread + round), thread + round));
        own.produce(result, 0);
      }
    });
  const Words words = device.produce(words_at(by_new()), 1);
  in_child([&] {
    REQUIRE(holds(words, 1));
    operator delete(words.data(), bytes);
  });
  operator delete(words.data(), bytes);
}

// So small an array is pinned at its first transfer only if it is a block.
void blocks_are_recycled_with_their_pins(const Gpu& gpu) {
  gpu.warm_up();
  for (const Way& way : ways()) {
    if (!way.is_pooled) continue;
    fprintf(stderr, "%s\n", way.name);
    void* const block = way.allocate();
    const Counters before = Counters::now();
    gpu.round_trip(gpu.view(block));
    REQUIRE_THAT(before.since().pinned, >=, bytes);
    REQUIRE_THAT(malloc_usable_size(block), >=, bytes);
    way.release(block);
    void* const next = by_malloc();
    REQUIRE(next == block);
    free(next);
  }
}

void blocks_keep_the_allocators_promises(const Gpu& gpu) {
  void* block = gpu.pinned_block().data();
  REQUIRE(asks_for_huge_pages(block));
  memset(block, 1, malloc_usable_size(block));
  free(block);
  block = calloc(bytes, 1);
  REQUIRE(is_zero(words_at(block, malloc_usable_size(block))));
  free(block);

  // The pool forgets this one, and the size is not that of its class.
  block = by_new();
  REQUIRE(mprotect(block, page_bytes, PROT_READ | PROT_WRITE) == 0);
  operator delete(block, bytes);

  void* const empty = realloc(malloc(1), 0);      // NOLINT(clang-analyzer-optin.portability.UnixAPI)
  void* const emptied = realloc(by_malloc(), 0);  // NOLINT(clang-analyzer-optin.portability.UnixAPI)
  REQUIRE(!empty == !emptied);
  free(empty), free(emptied);
  gpu.frames(3);

  // These are libc's own, unless the allocator has them too.
  block = __libc_realloc(fill(words_at(__libc_malloc(bytes)), 1).data(), 2 * bytes);
  REQUIRE(holds(words_at(block), 1));
  __libc_free(block);
}

bool has_pool() { return current_mode().is(mode::auto_gpu); }

Device open_device() { return has_pool() ? Gpu(bytes) : Device::open(); }

void require_direct(const Device& device) {
  cl_mem buffer = device.buffer(staged_bytes);
  for (Word round = 1; round < 4; ++round) {
    std::vector<Word> array(words_in(staged_bytes));
    device.fill(buffer, round);
    const Commands down;
    device.download(array, buffer);
    if (has_pool()) down.require_staged(staged_bytes);
    REQUIRE(holds(array, round));
    const Commands up;
    device.upload(buffer, fill(array, round + 1));
    if (has_pool()) up.require_staged(staged_bytes);
    REQUIRE(device.holds(buffer, round + 1));
  }
}

}  // namespace

CASE(allocator, is_reached) {
  void* const early = by_new();
  const Device device = open_device();
  operator delete(deferred(device, early, 1).data());
  neighbours_leave_a_result_protected(device);
  results_die_with_their_blocks(device);
  resized_blocks_keep_their_results(device);
  unseen_blocks_are_not_protected(device);
  new_fails_as_usual(device);
  threads_and_children_share_the_allocator(device);
}

CASE(allocator, serves_the_pool) {
  const Gpu gpu(bytes);
  blocks_are_recycled_with_their_pins(gpu);
  blocks_keep_the_allocators_promises(gpu);
}

// The cache would go on sending from pages that were discarded behind its back.
CASE(allocator, keeps_registered_pages) {
  void* const cache = dlopen(build_path("lib/helpers/network/libucm.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  REQUIRE(cache);
  if (!reinterpret_cast<bool (*)()>(dlsym(cache, "patch_munmap"))()) skip("code cannot be patched here");
  const Gpu gpu(bytes);
  void* const block = gpu.pinned_block().data();
  const size_t usable = malloc_usable_size(block);
  memset(block, 1, usable);
  free(block);
  void* const cleared = calloc(bytes, 1);
  REQUIRE(cleared == block);
  std::vector<unsigned char> residence(usable / page_bytes);
  REQUIRE(mincore(cleared, residence.size() * page_bytes, residence.data()) == 0);
  for (const unsigned char page : residence) REQUIRE(page & 1);
  REQUIRE(is_zero(words_at(cleared, usable)));
  free(cleared);
}

CASE(allocator, stays_lazy) {
  std::vector<Word> result(words_in(bytes));
  REQUIRE(holds(deferred(open_device(), result.data(), 1), 1));
}

CASE(allocator, is_unreached) {
  require_direct(open_device());
  REQUIRE_THAT(Counters::now().deferred + Counters::now().faults, ==, 0);
  exit(0);  // auto_gpu would insist on a deferred transfer
}

// The program gives malloc a heap, and frees all its blocks at once.
CASE(allocator, loses_a_heap) {
  const Device device = open_device();
  const Words before = deferred(device, by_malloc(), 1);
  if (mallctl) {
    unsigned arena = 0, usual = 0;
    size_t size = sizeof arena;
    REQUIRE(mallctl("arenas.create", &arena, &size, nullptr, 0) == 0);
    REQUIRE(mallctl("thread.arena", &usual, &size, &arena, size) == 0);
    void* const block = by_malloc();
    REQUIRE(mallctl("thread.arena", nullptr, nullptr, &usual, size) == 0);
    device.produce(words_at(block), 2);
    REQUIRE(mallctl(("arena." + std::to_string(arena) + ".reset").c_str(), nullptr, nullptr, nullptr, 0) == 0);
  } else {
    void *const heap = mi_heap_new(), *const usual = mi_heap_set_default(heap), *const block = by_malloc();
    mi_heap_set_default(usual);
    device.produce(words_at(block), 2);
    mi_heap_destroy(heap);
  }
  REQUIRE_THAT(Counters::now().deferred, <=, 1);
  REQUIRE(holds(before, 1));
  require_direct(device);
}

int main(int count, char** arguments) { return count == 2 ? run_case(arguments[1]) : 2; }

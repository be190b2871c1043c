// Allocators other than libc's. helpers/with_allocator.cpp has the checks.
#include <dlfcn.h>

#include <string>

#include "guard/fixtures.h"

using namespace support;

static void check(const std::string& name, const std::string& allocator) {
  become("bin/guard_with_" + allocator, "allocator." + name + "/" + current_mode().name);
}

// The publisher does not depend on how the allocator was loaded.
#define LOADED(name, program, publishers, ...)                                                              \
  CASE(allocators, name, .modes = (publishers)__VA_OPT__(, ) __VA_ARGS__) { check("is_reached", program); } \
  CASE(allocators, name##_serves_the_pool, .modes = mode::auto_gpu __VA_OPT__(, ) __VA_ARGS__) {            \
    check("serves_the_pool", program);                                                                      \
  }
#define ALLOCATOR(name, library)                                                               \
  LOADED(name##_linked, #name, mode::all)                                                      \
  LOADED(name##_preloaded, "libc", mode::plain | mode::lazy_remap, .preload_after = (library)) \
  LOADED(name##_first, "libc", mode::lazy_remap, .preload_before = (library))

ALLOCATOR(jemalloc, "libjemalloc.so.2")
ALLOCATOR(tcmalloc, "libtcmalloc_minimal.so.4")
ALLOCATOR(mimalloc, "libmimalloc.so.2")
ALLOCATOR(tbb_proxy, "libtbbmalloc_proxy.so.2")

CASE(allocators, jemalloc_purges_in_the_background,
     .environment =
         "MALLOC_CONF=background_thread:true,dirty_decay_ms:1,muzzy_decay_ms:1,narenas:1,retain:false") {
  check("is_reached", "jemalloc");
}
CASE(allocators, tcmalloc_maps_and_purges, .modes = ~mode::lazy_stop,
     .environment = "TCMALLOC_SKIP_SBRK=1;TCMALLOC_AGGRESSIVE_DECOMMIT=1") {
  check("is_reached", "tcmalloc");
}
CASE(allocators, jemalloc_preloaded_over_tcmalloc, .modes = mode::lazy_remap,
     .preload_after = "libjemalloc.so.2") {
  check("stays_lazy", "tcmalloc");
}

CASE(allocators, jemalloc_beside_a_registration_cache, .modes = mode::auto_gpu) {
  check("keeps_registered_pages", "jemalloc");
}

CASE(allocators, are_not_feigned, .modes = mode::lazy_remap) {
  for (const char* name : {"sdallocx", "tc_free", "mi_free", "scalable_free"})
    REQUIRE(!dlsym(RTLD_DEFAULT, name));
}

constexpr const char *hidden = "allocator hides", *own_heap = "a heap of its own";

CASE(allocators, jemalloc_inside_the_program, .says = hidden) { check("is_unreached", "jemalloc_static"); }
CASE(allocators, tcmalloc_behind_a_wrapper, .modes = mode::lazy_remap,
     .preload_before = "libguard_counting_malloc.so", .says = hidden) {
  check("is_unreached", "tcmalloc");
}
CASE(allocators, tcmalloc_for_debugging, .modes = mode::lazy_remap,
     .preload_after = "libtcmalloc_minimal_debug.so.4", .says = "a debugging one") {
  check("is_unreached", "libc");
}
CASE(allocators, jemalloc_arena_is_reset, .modes = ~mode::lazy_stop, .says = own_heap) {
  check("loses_a_heap", "jemalloc");
}
CASE(allocators, mimalloc_heap_is_destroyed, .modes = ~mode::lazy_stop, .says = own_heap) {
  check("loses_a_heap", "mimalloc");
}

CASE(allocators, behind_a_wrapper, .preload_before = "libguard_counting_malloc.so") {
  const Words words = Device::open().produce(heap_words(array_bytes), 1);
  REQUIRE(holds(words, 1));
  free(words.data());
  REQUIRE_THAT(*static_cast<const long*>(dlsym(RTLD_DEFAULT, "counted_calls")), >, 0);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 1);
}

CASE(allocators, behind_a_wrapper_with_a_lock, .environment = "COUNT_UNDER_LOCK=1",
     .preload_before = "libguard_counting_malloc.so", .says = "in a lock of its own") {
  check("is_unreached", "libc");
}

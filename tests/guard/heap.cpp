// Blocks that are freed, moved and reused, and static data.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "guard/fixtures.h"
#include "support/process.h"

using namespace support;

namespace {

Words words_at(void* block) {
  REQUIRE(block);
  return {static_cast<Word*>(block), array_words};
}

void* posix_aligned() {
  void* block = nullptr;
  return posix_memalign(&block, 64, array_bytes) == 0 ? block : nullptr;
}

void reuse_freed_blocks() {
  Scene scene;
  for (Word round = 1; round < 5; ++round) {
    scene.defer(round);
    REQUIRE_MOVES_AT_MOST(0, free(scene.words.data()));
    scene.words = words_at(calloc(array_words, sizeof(Word)));
    scene.upload(scene.data, scene.words);
    REQUIRE(scene.equals(scene.data, mapped_words(array_bytes)) && scene.equals(scene.data, scene.words));
  }
}

Word static_array[array_words];

}  // namespace

CASE(heap, every_allocation_function_gives_trackable_memory) {
  void* const blocks[] = {malloc(array_bytes),
                          calloc(array_words, sizeof(Word)),
                          realloc(malloc(16), array_bytes),
                          reallocarray(nullptr, array_words, sizeof(Word)),
                          aligned_alloc(page_bytes, array_bytes),
                          memalign(2 * MiB, array_bytes),
                          valloc(array_bytes),
                          pvalloc(array_bytes),
                          posix_aligned()};
  Scene scene;
  for (void* block : blocks) {
    scene.words = words_at(block);
    REQUIRE(holds(scene.defer(1), 1));
    scene.defer(2);
    REQUIRE_MOVES_AT_MOST(0, free(block));
  }
}

CASE(heap, deleted_array_is_never_fetched) {
  const Scene scene = scene_over(words_at(new Word[array_words]));
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, delete[] scene.words.data());
}

CASE(heap, window_deep_inside_a_block) {
  const Words block = heap_words(20 * array_bytes);
  const Scene scene = scene_over(block.last(array_words));
  REQUIRE(holds(scene.defer(1), 1));
  scene.defer(2);
  REQUIRE_MOVES_AT_MOST(0, free(block.data()));
}

CASE(heap, mapped_blocks_are_reused, .environment = "MALLOC_MMAP_THRESHOLD_=65536") { reuse_freed_blocks(); }
CASE(heap, arena_blocks_are_reused, .environment = "MALLOC_MMAP_MAX_=0") { reuse_freed_blocks(); }

CASE(heap, realloc_keeps_the_bytes) {
  Scene scene;
  for (const size_t bytes : {3 * array_bytes, array_bytes + 64, 40 * array_bytes}) {
    scene.words = words_at(realloc(scene.defer(1).data(), bytes));
    REQUIRE(scene.uploads_as(1) && holds(scene.words, 1));
  }
  auto* shrunk = static_cast<Word*>(realloc(scene.defer(2).data(), 16 * KiB));
  REQUIRE(holds({shrunk, words_in(16 * KiB)}, 2));
  free(shrunk);
}

CASE(heap, failed_realloc_loses_nothing) {
  const Scene scene;
  const volatile size_t too_much = SIZE_MAX / 4;
  void* volatile block = scene.defer(1).data();
  REQUIRE(!realloc(block, too_much) && !reallocarray(block, too_much, 16));
  REQUIRE(holds(scene.words, 1) && holds(scene.defer(2), 2));
}

CASE(static_data, of_the_program_is_tracked) {
  const Scene scene = scene_over(static_array);
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(static_data, of_a_library_that_is_closed_and_opened_again) {
  Scene scene;
  for (int round = 0; round < 3; ++round) {
    void* library = dlopen(build_path("lib/libguard_plugin.so").c_str(), RTLD_NOW);
    scene.words = words_at(dlsym(library, "plugin_array"));
    scene.upload(scene.data, scene.words);
    REQUIRE(scene.equals(scene.data, mapped_words(array_bytes)));
    Word last_seen = 0;
    *static_cast<Word**>(dlsym(library, "seen_by_destructor")) = &last_seen;
    scene.defer(1);
    REQUIRE(dlclose(library) == 0 && last_seen == pattern(middle, 1));
  }
}

CASE(heap, realloc_is_no_cancellation_point) {
  Scene scene;
  scene.defer(1);
  bool returned = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    scene.words = words_at(realloc(scene.words.data(), 2 * array_bytes));
    returned = true;
    pthread_testcancel();
  }).join();
  REQUIRE(returned && holds(scene.words, 1));
}

CASE(static_data, of_a_global_library_starts_afresh, .modes = ~mode::auto_gpu) {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(build_path("lib/libguard_plugin.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
    static Word last_seen;
    *static_cast<Word**>(dlsym(library, "seen_by_destructor")) = &last_seen;
    REQUIRE(words_at(dlsym(library, "plugin_array"))[middle]++ == 0);
    REQUIRE(dlclose(library) == 0);
  }
}

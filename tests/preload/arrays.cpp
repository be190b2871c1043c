// Arrays of unusual make or number.
#include <sys/mman.h>

#include <cstdlib>

#include "support/harness/scene.h"

using namespace support;

CASE(arrays, one_spans_several_mappings) {
  Scene scene;
  scene.words = mapped_words(array_bytes);
  for (size_t offset = 100 * KiB; offset < array_bytes - MiB; offset += 700 * KiB)
    REQUIRE(madvise(&scene.words[words_in(offset)], 300 * KiB, MADV_DONTDUMP) == 0);
  for (Word seed = 0; seed < 3; ++seed) REQUIRE(holds(scene.defer(seed), seed));
}

CASE(arrays, one_is_initialised_data_of_the_program, .modes = ~mode::auto_gpu) {
  static Word storage[words_in(256 * KiB)] = {1};
  const Device device = Device::open();
  REQUIRE_MOVES_AT_MOST(edge_bytes, device.produce(storage, 1));
  REQUIRE(holds(storage, 1));
}

CASE(arrays, one_is_constant_data_of_the_program, .modes = ~mode::auto_gpu) {
  static const Word storage[words_in(256 * KiB)] = {1};
  const Scene scene;
  for (int round = 0; round < 3; ++round) scene.upload(scene.data, storage);
  REQUIRE(scene.equals(scene.data, storage));
}

CASE(arrays, one_has_huge_pages) {
  Scene scene;
  scene.words = {static_cast<Word*>(aligned_alloc(2 * MiB, array_bytes)), array_words};
  madvise(scene.words.data(), array_bytes, MADV_HUGEPAGE);
  scene.share(1);
  scene.defer(2)[middle + 1] = pattern(middle + 1, 2);
  REQUIRE(scene.uploads_as(2) && holds(scene.words, 2));
}

CASE(arrays, hundreds_lie_side_by_side_on_the_heap, .modes = ~mode::auto_gpu) {
  const Device device = Device::open();
  static Words results[400];
  for (Word seed = 0; Words & result : results) result = device.produce(heap_words(80 * KiB), seed++);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, std::size(results));
  for (Word seed = 0; seed < std::size(results); seed += 2) free(results[seed].data());
  for (Word seed = 1; seed < std::size(results); seed += 2) REQUIRE(holds(results[seed], seed));
}

CASE(arrays, window_slides_along_one) {
  const Scene scene;
  constexpr size_t width = array_words / 8, stride = width / 3;
  scene.fill(scene.data, 1);
  size_t first = 0;
  for (; first + width <= array_words; first += stride)
    scene.download(scene.words.subspan(first, width), scene.data, CL_FALSE, first * sizeof(Word));
  scene.finish();
  REQUIRE_IF_LAZY(Counters::now().deferred, >, 8);
  REQUIRE(holds(scene.words.first(first - stride + width), 1));
}

// Arrays that move often, whose pages a discrete device pins in place. GPUVM_TEST_PLATFORM may name a real one.
#include <sys/mman.h>

#include <cstdlib>

#include "mock_gpu/discrete.h"
#include "support/harness/scene.h"

using namespace support;

static Scene discrete_scene() { return Scene(mock_gpu::open_discrete()); }

static void heat(const Scene& scene) {
  fill(scene.words, 1);
  for (unsigned step = 0; step < 5; ++step) {
    scene.upload(scene.data, scene.words);
    scene.stir(scene.data);
    scene.download(scene.words, scene.data);
    for (Word& word : scene.words) word = stirred(word);
  }
  REQUIRE(holds(scene.words, 1, 10));
}

// A pin that outlived the change would have the device read and fill pages that the program no longer has.
template <class Change>
static void stays_exact_after(Change change) {
  Scene scene = discrete_scene();
  scene.words = mapped_words(array_bytes);
  heat(scene);
  REQUIRE_IF_LAZY(Counters::now().pinned, >, 0);
  scene.defer(2);
  change(scene);
  heat(scene);
}

CASE(hot_arrays, are_pinned) {
  const Scene scene = discrete_scene();
  heat(scene);
  const Counters before = Counters::now();
  heat(scene);
  REQUIRE_IF_LAZY(before.since().pinned, >=, before.since().moved() / 2);
  REQUIRE_IF_LAZY(before.since().deferred, >, 0);
}

CASE(hot_arrays, stay_within_the_pin_budget, .environment = "GPUVM_PIN_BUDGET=1M") {
  heat(discrete_scene());
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
  REQUIRE_IF_LAZY(Counters::now().deferred, >, 0);
}

CASE(hot_arrays, are_mapped_anew) {
  stays_exact_after([](Scene& scene) {
    REQUIRE(mmap(scene.words.data(), array_bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
  });
}

CASE(hot_arrays, lose_some_pages) {
  stays_exact_after([](Scene& scene) {
    REQUIRE(madvise(&scene.words[middle], MiB, MADV_DONTNEED) == 0);
    REQUIRE(scene.words[middle] == 0 && holds(scene.words.first(middle), 2));
  });
}

CASE(hot_arrays, are_moved) {
  stays_exact_after([](Scene& scene) {
    const Words place = mapped_words(array_bytes);
    REQUIRE(mremap(scene.words.data(), array_bytes, array_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place.data()) ==
            place.data());
    REQUIRE(holds(scene.words = place, 2));
  });
}

CASE(hot_arrays, are_wrapped_by_the_program) {
  stays_exact_after([](Scene& scene) {
    cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.words.data());
    REQUIRE(scene.holds(wrapper, 2));
    REQUIRE_CL(clReleaseMemObject(wrapper));
  });
}

CASE(hot_arrays, go_to_another_context) {
  stays_exact_after([](Scene& scene) {
    const Words words = scene.words;
    (scene = Scene()).words = words;
    REQUIRE(scene.uploads_as(2));
  });
}

CASE(hot_arrays, outlive_their_context) {
  stays_exact_after([](Scene& scene) {
    const Words words = scene.words;
    REQUIRE_CL(clReleaseMemObject(scene.data));
    scene.release();
    REQUIRE(holds((scene = Scene()).words = words, 2));
  });
}

// Too narrow to be deferred, so the driver is handed the memory. It goes up, and comes back stirred.
static void strip_makes_a_round_trip(const Scene& scene, Word* base, size_t rows_down = 0) {
  constexpr size_t pitch = 1 * KiB, origin[3] = {}, strip[3] = {64, 40, 1};
  const size_t place[3] = {0, rows_down, 0};
  const auto word_of = [&](size_t row) -> Word& { return base[words_in((rows_down + row) * pitch)]; };
  cl_mem packed = scene.buffer(strip[0] * strip[1]);
  REQUIRE_CL(clEnqueueWriteBufferRect(scene.queue, packed, CL_TRUE, origin, place, strip, 0, 0, pitch, 0, base,
                                      0, nullptr, nullptr));
  const Word top = word_of(0), bottom = word_of(strip[1] - 1);
  scene.stir(packed);
  REQUIRE_CL(clEnqueueReadBufferRect(scene.queue, packed, CL_TRUE, origin, place, strip, 0, 0, pitch, 0, base,
                                     0, nullptr, nullptr));
  REQUIRE(word_of(0) == stirred(top) && word_of(strip[1] - 1) == stirred(bottom));
}

// The array starts and ends inside a page, with more memory behind it.
static Scene scene_with_edges() {
  Scene scene = discrete_scene();
  scene.words = fill(mapped_words(array_bytes + MiB), 9).subspan(100, array_words);
  return scene;
}

CASE(hot_arrays, have_a_rectangle_reach_out_of_them) {
  const Scene scene = scene_with_edges();
  heat(scene);
  REQUIRE_IF_LAZY(Counters::now().pinned, >, 0);
  strip_makes_a_round_trip(scene, &scene.words[array_words - words_in(2 * page_bytes)]);
  heat(scene);
}

CASE(hot_arrays, have_a_rectangle_counted_from_them) {
  const Scene scene = scene_with_edges();
  heat(scene);
  REQUIRE_IF_LAZY(Counters::now().pinned, >, 0);
  strip_makes_a_round_trip(scene, scene.words.data(), array_bytes / KiB + 8);
  REQUIRE(holds(scene.words, 1, 10));
}

CASE(hot_arrays, have_a_rectangle_start_in_their_last_page) {
  const Scene scene = scene_with_edges();
  heat(scene);
  REQUIRE_IF_LAZY(Counters::now().pinned, >, 0);
  strip_makes_a_round_trip(scene, &scene.words.back() + 1);
  REQUIRE(holds(scene.words, 1, 10));
}

CASE(hot_arrays, have_a_new_image_reach_out_of_them) {
  constexpr size_t width = 16, height = 40, pitch = 1 * KiB, origin[3] = {}, region[3] = {width, height, 1};
  const Scene scene = scene_with_edges();
  heat(scene);
  REQUIRE_IF_LAZY(Counters::now().pinned, >, 0);
  Word* top = &scene.words[array_words - words_in(2 * page_bytes)];
  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  const cl_image_desc shape{CL_MEM_OBJECT_IMAGE2D, width, height, 1, 0, pitch, 0, 0, 0, {}};
  cl_int error;
  cl_mem image = clCreateImage(scene.context, CL_MEM_COPY_HOST_PTR, &format, &shape, top, &error);
  REQUIRE_CL(error);
  Word pixels[height][width];
  REQUIRE_CL(
      clEnqueueReadImage(scene.queue, image, CL_TRUE, origin, region, 0, 0, pixels, 0, nullptr, nullptr));
  for (size_t row = 0; row < height; ++row) REQUIRE(pixels[row][0] == top[words_in(row * pitch)]);
}

CASE(hot_arrays, keep_their_pin_for_a_rectangle_inside_them) {
  const Scene scene = scene_with_edges();
  heat(scene);
  strip_makes_a_round_trip(scene, scene.words.data());
  const Counters before = Counters::now();
  scene.upload(scene.data, fill(scene.words, 2));
  REQUIRE_IF_LAZY(before.since().pinned, >=, array_bytes - edge_bytes);
  REQUIRE(scene.holds(scene.data, 2));
}

CASE(hot_arrays, have_a_rectangle_reach_out_of_their_pinned_edge) {
  const Scene scene = scene_with_edges();
  for (Word seed = 1; seed <= 12; ++seed) {
    if (seed == 12) scene.stall();
    scene.fill(scene.data, seed);
    scene.start_download(scene.words, scene.data);
    if (seed < 12) scene.finish();
  }
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, 12);
  if (!getenv("GPUVM_TEST_PLATFORM")) REQUIRE_IF_LAZY(mock_gpu::controls().live_pins.load(), ==, 2);
  strip_makes_a_round_trip(scene, scene.words.data());
  REQUIRE(scene.words.front() == stirred(pattern(0, 12)) && scene.words.back() == pattern(array_words - 1, 12));
}

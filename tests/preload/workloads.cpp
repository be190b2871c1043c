// The loops of naive programs: each must stay exact and move a small part of what it asks for.
#include <cstdlib>

#include "support/harness/scene.h"

using namespace support;

constexpr unsigned steps = 30;

// One upload, one download, and the edges of every transfer.
constexpr size_t needed_bytes = 2 * array_bytes + edge_bytes * 2 * steps;

template <class Step>
static void repeat(Step step) {
  Scene scene;
  fill(scene.words, 1);
  for (unsigned index = 0; index < steps; ++index) step(scene);
  scene.finish();
  REQUIRE(holds(scene.words, 1, steps));
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, needed_bytes);
}

static void round_trip(const Scene& scene, cl_bool blocking = CL_TRUE) {
  scene.upload(scene.data, scene.words, blocking);
  scene.stir(scene.data);
  scene.download(scene.words, scene.data, blocking);
}

CASE(workloads, round_trips) {
  repeat([](const Scene& scene) { round_trip(scene); });
}

CASE(workloads, round_trips_with_one_wait_each) {
  repeat([](const Scene& scene) {
    round_trip(scene, CL_FALSE);
    scene.finish();
  });
}

CASE(workloads, round_trips_with_no_wait) {
  repeat([](const Scene& scene) { round_trip(scene, CL_FALSE); });
}

CASE(workloads, fresh_buffers) {
  repeat([](const Scene& scene) {
    cl_mem own = scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, scene.words.data());
    scene.stir(own);
    scene.download(scene.words, own);
    REQUIRE_CL(clReleaseMemObject(own));
  });
}

CASE(workloads, fresh_arrays) {
  repeat([](Scene& scene) {
    const Words input = scene.words;
    scene.upload(scene.data, input);
    scene.stir(scene.data);
    scene.words = heap_words(array_bytes);
    scene.download(scene.words, scene.data);
    free(input.data());
  });
}

CASE(workloads, constant_input_is_uploaded_again) {
  const Scene scene;
  cl_mem term = scene.buffer(array_bytes, CL_MEM_READ_ONLY);
  fill(scene.words, 1);
  scene.fill(scene.data, 2);
  for (unsigned step = 0; step < steps; ++step) {
    scene.upload(term, scene.words);
    scene.add(scene.data, term);
  }
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, array_bytes + steps * edge_bytes);
  const Words sums = heap_words(array_bytes);
  scene.download(sums, scene.data);
  for (size_t index = 0; index < array_words; ++index)
    REQUIRE(sums[index] == pattern(index, 2) + steps * pattern(index, 1));
}

CASE(workloads, one_word_read_and_one_written) {
  const Scene scene;
  const Words model = fill(heap_words(array_bytes), 1);
  fill(scene.words, 1);
  for (unsigned step = 0; step < steps; ++step) {
    round_trip(scene);
    for (Word& word : model) word = stirred(word);
    const size_t read = scattered(step, array_words), written = scattered(steps + step, array_words);
    REQUIRE(scene.words[read] == model[read]);
    scene.words[written] = model[written] = step;
  }
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, needed_bytes + 256 * KiB * steps);
  REQUIRE(scene.equals(scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, model.data()), scene.words));
}

CASE(workloads, every_word_rewritten) {
  const Scene scene;
  fill(scene.words, 1);
  for (unsigned step = 0; step < steps; ++step) {
    round_trip(scene);
    for (Word& word : scene.words) word = stirred(word);
  }
  REQUIRE(holds(scene.words, 1, 2 * steps));
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, steps);
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, array_bytes * 2 * steps);
  REQUIRE_IF_LAZY(Counters::now().faults, <=, steps * array_bytes / (128 * KiB));
}

// The automatic policy gives up on an array and tries it again; no change of mind may cost a byte.
CASE(workloads, phases_of_touching_and_leaving_alone) {
  const Scene scene;
  fill(scene.words, 1);
  unsigned stirs = 0;
  for (unsigned step = 0; step < 4 * steps; ++step, ++stirs) {
    round_trip(scene, step % 2);
    scene.finish();
    if (step / steps % 2) continue;
    for (Word& word : scene.words) word = stirred(word);
    ++stirs;
  }
  REQUIRE(holds(scene.words, 1, stirs));
  REQUIRE_IF_LAZY(Counters::now().downloads_avoided, >=, steps * array_bytes);
}

CASE(workloads, tiny_transfers_are_left_alone, .modes = ~mode::auto_gpu) {
  Scene scene;
  scene.data = scene.buffer(page_bytes);
  scene.words = fill(mapped_words(page_bytes), 1);
  for (unsigned step = 0; step < steps; ++step) round_trip(scene);
  REQUIRE(holds(scene.words, 1, steps));
  REQUIRE_THAT(Counters::now().deferred + Counters::now().faults, ==, 0);
  REQUIRE_IF_LAZY(Counters::now().moved(), ==, page_bytes * 2 * steps);
}

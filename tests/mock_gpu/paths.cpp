// The ways that only a discrete GPU takes: staging, pinning in place, and the `auto` policy's first choices.
#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "mock_gpu/driver.h"
#include "support/harness/case.h"

using namespace support;
using mock_gpu::controls;

namespace {

constexpr size_t bytes = 12 * MiB;

struct Loop {
  // `auto` leaves the first few transfers of a process alone, so another array makes those.
  Loop() : device((mock_gpu::choose(), Device::open())) {
    const Words other = heap_words(bytes);
    for (unsigned transfer = 0; transfer < 8; ++transfer) device.upload(buffer, fill(other, transfer));
    free(other.data());
  }

  void step() {
    device.upload(buffer, words);
    device.stir(buffer);
    device.download(words, buffer);
    ++stirs;
  }

  // Each step reads and rewrites every word, so that all of them move both ways.
  void touch_all(unsigned steps) {
    for (; steps > 0; --steps) {
      step();
      for (Word& word : words) word = stirred(word);
      REQUIRE(holds(words, 1, ++stirs));
    }
  }

  Device device;
  cl_mem buffer = device.buffer(bytes);
  Words words = fill(heap_words(bytes), 1);  // older than the pool
  unsigned stirs = 0;
};

}  // namespace

CASE(discrete, round_trips_are_deferred_from_the_start) {
  Loop loop;
  const Counters before = Counters::now();
  for (unsigned step = 0; step < 10; ++step) loop.step();
  if (under_gpuvm()) REQUIRE_THAT(before.since().moved(), <, 2 * bytes);
  REQUIRE(holds(loop.words, 1, loop.stirs));
}

CASE(discrete, large_copies_are_staged, .environment = "GPUVM_PIN_BUDGET=0") {
  Loop().touch_all(3);
  REQUIRE_THAT(controls().staging_buffers > 0, ==, under_gpuvm());
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
}

CASE(discrete, a_hot_array_is_pinned_until_it_is_freed) {
  if (!mock_gpu::can_pin()) skip("the mock GPU cannot pin memory here");
  Loop loop;
  loop.touch_all(8);
  if (under_gpuvm()) REQUIRE_THAT(Counters::now().pinned, >, 4 * bytes);
  const size_t with_array = controls().pinned_bytes;
  REQUIRE_THAT(with_array >= bytes - page_bytes, ==, under_gpuvm());
  free(loop.words.data());
  while (under_gpuvm() && controls().pinned_bytes > with_array - (bytes - page_bytes)) sched_yield();
}

CASE(discrete, a_driver_that_touches_pinned_pages_is_found_out) {
  controls().follows_pinned_pages = false;
  Loop loop;
  loop.touch_all(8);
  const Counters before = Counters::now();
  loop.touch_all(2);
  REQUIRE_THAT(before.since().pinned, ==, 0);
  REQUIRE_THAT(controls().live_pins, ==, 0);
}

CASE(discrete, auto_stops_deferring_what_the_host_always_needs) {
  Loop loop;
  loop.touch_all(4);
  const Counters before = Counters::now();
  loop.touch_all(16);
  if (!under_lazy_policy()) REQUIRE_THAT(before.since().deferred, <=, 8);
}

CASE(discrete, shadows_yield_to_the_programs_buffers) {
  controls().capacity = 4 * bytes;
  controls().admits_capacity = false;
  Loop loop;
  loop.step();
  if (under_gpuvm()) REQUIRE_THAT(controls().live_bytes, >=, 2 * bytes);
  for (unsigned more = 0; more < 3; ++more) loop.device.buffer(bytes);
  REQUIRE(holds(loop.words, 1, 1));
}

CASE(discrete, images_need_no_offset_into_a_buffer, .modes = mode::lazy_remap) {
  mock_gpu::choose();
  controls().ignores_image_offsets = true;
  const Device device = Device::open();
  constexpr size_t origin[3] = {}, region[] = {256, 256, 1}, frame = region[0] * region[1];
  constexpr cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  cl_mem image = create(clCreateImage2D, device.context, 0, &format, region[0], region[1], 0, nullptr);
  const Words frames = device.produce(heap_words(3 * frame * sizeof(Word)), 1);
  const Counters before = Counters::now();
  REQUIRE_CL(clEnqueueWriteImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &frames[frame], 0, nullptr,
                                 nullptr));
  REQUIRE_CL(clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, 0, 0, &frames[2 * frame], 0,
                                nullptr, nullptr));
  REQUIRE_THAT(before.since().deferred, ==, 2);
  REQUIRE(holds(frames.first(2 * frame), 1));
  REQUIRE(std::ranges::equal(frames.subspan(frame, frame), frames.last(frame)));
}

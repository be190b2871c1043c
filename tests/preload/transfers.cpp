// Single uploads and downloads of buffers, and windows on one array.
#include <cstring>

#include "support/harness/scene.h"

using namespace support;

CASE(transfers, download_is_deferred) {
  const Words words = Scene().defer(1);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 1);
  REQUIRE_IF_LAZY(Counters::now().downloads_avoided, >=, array_bytes - edge_bytes);
  REQUIRE(holds(words, 1));
  REQUIRE_IF_LAZY(Counters::now().faults, >, 0);
  REQUIRE_IF_LAZY(Counters::now().downloaded, ==, array_bytes);
}

CASE(transfers, non_blocking_download_is_deferred) {
  const Scene scene;
  scene.stall();
  scene.fill(scene.data, 1);
  REQUIRE_MOVES_AT_MOST(edge_bytes, wait_for(scene.start_download(scene.words, scene.data)));
  REQUIRE(holds(scene.words, 1));
}

CASE(transfers, whole_pages_move_nothing) {
  Scene scene;
  scene.words = mapped_words(array_bytes);
  REQUIRE_MOVES_AT_MOST(0, scene.defer(1), scene.upload(scene.data, scene.words));
  REQUIRE(holds(scene.words, 1));
}

CASE(transfers, static_data_is_deferred) {
  static Word storage[array_words];
  Scene scene;
  scene.words = storage;
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(transfers, threshold_is_64_kib, .modes = ~mode::auto_gpu) {
  const Device device = Device::open();
  const Words below = device.produce(mapped_words(60 * KiB), 1);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 0);
  const Words at = device.produce(mapped_words(64 * KiB), 2);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 1);
  REQUIRE(holds(below, 1) && holds(at, 2));
}

CASE(transfers, upload_to_another_buffer_stays_on_the_device) {
  const Scene scene;
  REQUIRE_MOVES_AT_MOST(2 * edge_bytes, scene.defer(1); REQUIRE(scene.uploads_as(1)));
}

CASE(transfers, upload_sends_only_what_changed) {
  const Scene scene;
  scene.share(1)[middle] = 42;
  REQUIRE_MOVES_AT_MOST(array_bytes / 8, scene.upload(scene.data, scene.words));
  REQUIRE(scene.words[middle] == 42 && scene.equals(scene.data, scene.words));
}

CASE(transfers, upload_sees_changed_edges) {
  Scene scene;
  scene.words = edged_words(array_bytes);
  scene.share(1);
  scene.words.front() = scene.words.back() = 42;
  REQUIRE_MOVES_AT_MOST(edge_bytes, scene.upload(scene.data, scene.words));
  REQUIRE(scene.equals(scene.data, scene.words));
}

CASE(transfers, blocking_upload_is_done_with_the_array) {
  const Scene scene;
  scene.stall();
  scene.share(1);
  fill(scene.words, 2);
  REQUIRE(scene.holds(scene.data, 1) && scene.uploads_as(2));
}

CASE(transfers, result_outlives_changes_and_release_of_its_buffer) {
  const Scene scene;
  scene.defer(1);
  scene.stir(scene.data);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE_CL(clReleaseMemObject(scene.data)); scene.finish());
  REQUIRE(holds(scene.words, 1));
}

CASE(transfers, download_replaces_a_partly_fetched_result) {
  const Scene scene;
  REQUIRE(scene.defer(1)[middle] == pattern(middle, 1));
  scene.words[middle / 2] = 42;
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(transfers, copy_host_ptr_stays_on_the_device_and_is_reported) {
  const Scene scene;
  constexpr cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
  scene.defer(1);
  cl_mem copy = nullptr;
  REQUIRE_MOVES_AT_MOST(edge_bytes, copy = scene.buffer(array_bytes, flags, scene.words.data()));
  REQUIRE_THAT(info<cl_mem_flags>(clGetMemObjectInfo, copy, CL_MEM_FLAGS), ==, flags);
  REQUIRE(scene.holds(copy, 1));
}

CASE(transfers, copy_host_ptr_is_inherited_by_sub_buffers) {
  Scene scene;
  scene.data = scene.buffer(array_bytes, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, scene.defer(1).data());
  cl_mem part = scene.sub_buffer(0, MiB);
  REQUIRE(info<cl_mem_flags>(clGetMemObjectInfo, part, CL_MEM_FLAGS) & CL_MEM_COPY_HOST_PTR);
  REQUIRE(scene.holds(part, 1));
}

CASE(transfers, copy_host_ptr_is_done_when_the_call_returns) {
  const Scene scene;
  scene.share(1);
  const Device other = scene.with_new_queue();
  scene.stall();
  cl_mem copy = scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, scene.words.data());
  fill(scene.words, 2);
  other.stir(copy);
  REQUIRE(other.holds(copy, 1, 1));
}

CASE(transfers, copy_host_ptr_fills_a_buffer_closed_to_the_host) {
  const Scene scene;
  cl_mem closed =
      scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, scene.defer(1).data());
  scene.fill(scene.data, 2);
  REQUIRE_CL(clEnqueueCopyBuffer(scene.queue, closed, scene.data, 0, 0, array_bytes, 0, nullptr, nullptr));
  REQUIRE(scene.holds(scene.data, 1));
}

CASE(transfers, small_ones_meet_a_deferred_array) {
  const Scene scene;
  cl_mem small = scene.buffer(KiB);
  const Words window = scene.defer(1).subspan(middle, words_in(KiB));
  REQUIRE_MOVES_AT_MOST(array_bytes / 4, scene.upload(small, window); scene.stir(small);
                        scene.download(window, small));
  REQUIRE(holds(window, 1, 1, middle) && holds(scene.words.first(middle), 1));
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.equals(scene.data, scene.words));
}

CASE(windows, slices_assemble_one_array) {
  const Scene scene;
  constexpr size_t slice = array_words / 8;
  scene.fill(scene.data, 1);
  for (const size_t index : {3, 0, 7, 4, 1, 2, 6, 5})
    REQUIRE_MOVES_AT_MOST(edge_bytes, scene.download(scene.words.subspan(index * slice, slice), scene.data,
                                                     CL_TRUE, index * slice * sizeof(Word)));
  REQUIRE(scene.uploads_as(1) && holds(scene.words, 1));
  REQUIRE_IF_LAZY(Counters::now().downloaded, ==, array_bytes);
}

CASE(windows, part_of_a_result_goes_to_another_offset) {
  const Scene scene;
  const Words part = scene.defer(1).subspan(middle + 3, words_in(MiB));
  REQUIRE_MOVES_AT_MOST(array_bytes / 8, scene.upload(scene.data, part, CL_TRUE, 0));
  scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.words.first(part.size()), 1, 0, middle + 3));
  REQUIRE(holds(scene.words.subspan(part.size()), 1, 0, part.size()));
}

CASE(windows, wider_download_covers_a_narrow_one) {
  const Scene scene;
  scene.produce(scene.words.subspan(middle, words_in(MiB)), 1);
  REQUIRE_MOVES_AT_MOST(MiB + edge_bytes, scene.produce(scene.words, 2));
  REQUIRE(holds(scene.words, 2));
}

// Two host arrays follow the same random transfers: one through OpenCL, one through memcpy.
static void follow_random_windows(cl_bool blocking, uint64_t seed) {
  auto below = [draw = seed << 20](size_t limit) mutable { return scattered(draw++, limit); };
  const Scene scene;
  const auto bytes_of = [](Words words) { return reinterpret_cast<char*>(words.data()); };
  const Words device_model = fill(heap_words(array_bytes), 1), host_model = fill(heap_words(array_bytes), 1);
  char *const host = bytes_of(scene.defer(1)), *const on_host = bytes_of(host_model),
              *const on_device = bytes_of(device_model);
  for (int step = 0; step < 150; ++step) {
    const size_t size = 1 + below(below(3) ? 2 * MiB : 16 * KiB);
    const size_t at = below(array_bytes - size), offset = below(2) ? at : below(array_bytes - size);
    switch (below(7)) {
      case 0:
      case 1:
        REQUIRE_CL(clEnqueueReadBuffer(scene.queue, scene.data, blocking, offset, size, host + at, 0, nullptr,
                                       nullptr));
        memcpy(on_host + at, on_device + offset, size);
        break;
      case 2:
      case 3:
        REQUIRE_CL(clEnqueueWriteBuffer(scene.queue, scene.data, blocking, offset, size, host + at, 0, nullptr,
                                        nullptr));
        memcpy(on_device + offset, on_host + at, size);
        break;
      case 4:
        scene.stir(scene.data);
        for (Word& word : device_model) word = stirred(word);
        break;
      case 5:
        scene.finish();
        host[at] = on_host[at] = static_cast<char>(step);
        break;
      default: scene.finish(); REQUIRE(host[at] == on_host[at]);
    }
  }
  REQUIRE(scene.equals(scene.data, device_model) && memcmp(host, on_host, array_bytes) == 0);
  REQUIRE_IF_LAZY(Counters::now().deferred, >, 20);
}

CASE(windows, overlap_at_any_byte) { follow_random_windows(CL_TRUE, 1); }
CASE(windows, overlap_at_any_byte_without_blocking) { follow_random_windows(CL_FALSE, 2); }
CASE(windows, overlap_under_a_tight_budget, .environment = "GPUVM_DEVICE_BUDGET=5M") {
  follow_random_windows(CL_FALSE, 3);
}

// The direct treatment, for each kind of memory and each shape of copy.
#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <vector>

#include "pool/direct.h"

using namespace pool;

namespace {

constexpr Word gap_seed = 77;
constexpr size_t origin[3] = {};
constexpr cl_image_format four_bytes{CL_RGBA, CL_UNSIGNED_INT8};

// The words begin and end inside a page, between others that must stay as they are.
constexpr size_t margin = 5, room_words = words_in(staged_bytes) + 2 * margin,
                 room_bytes = room_words * sizeof(Word);

void round_trips(const Gpu& gpu, Words room, bool is_staged = true) {
  const Words array = fill(room, gap_seed).subspan(margin, words_in(staged_bytes));
  for (const cl_bool blocking : {CL_TRUE, CL_FALSE}) {
    const Commands commands;
    gpu.upload(gpu.data, fill(array, blocking), blocking);
    if (blocking) fill(array, 9);  // the call has taken the bytes
    gpu.stir(gpu.data);
    gpu.download(array, gpu.data, blocking);
    if (!blocking) gpu.finish();
    REQUIRE(holds(array, blocking, 1));
    if (is_staged) commands.require_staged(2 * staged_bytes);
  }
  REQUIRE(holds(room.first(margin), gap_seed) && holds(room.last(margin), gap_seed, 0, room_words - margin));
}

Words map_file(int file, int access, int flags) {
  void* const pages = mmap(nullptr, room_bytes, access, flags, file, 0);
  REQUIRE(pages != MAP_FAILED);
  return {static_cast<Word*>(pages), room_words};
}

int new_file() {
  const int file = memfd_create("array", MFD_CLOEXEC);
  REQUIRE(ftruncate(file, room_bytes) == 0);
  return file;
}

// Rows that straddle the pieces in which gpuvm stages, in two slices, with gaps after each.
struct Rows {
  static constexpr size_t width = 1500, height = 700, depth = 2, pitch = width + 37,
                          slice = pitch * (height + 3);
  static constexpr size_t bytes = width * height * depth * sizeof(Word);
  static_assert(bytes >= staged_bytes);

  // `copy` takes the direction and whether to block, and `stir` stirs the object's words.
  template <class Copy, class Stir>
  void round_trips(const Gpu& gpu, Copy copy, Stir stir) const {
    for (const cl_bool blocking : {CL_TRUE, CL_FALSE}) {
      fill(host, blocking);
      const Commands up;
      copy(true, blocking);
      gpu.finish();
      up.require_staged(bytes);
      stir();
      fill(host, gap_seed);
      const Commands down;
      copy(false, blocking);
      if (!blocking) gpu.finish();
      down.require_staged(bytes);
      for (size_t row = 0; row < depth * (height + 3); ++row) {
        const size_t first = row * pitch, copied = row % (height + 3) < height ? width : 0;
        REQUIRE(holds(host.subspan(first, copied), blocking, 1, first));
        REQUIRE(holds(host.subspan(first + copied, pitch - copied), gap_seed, 0, first + copied));
      }
    }
  }

  Words host = heap_words(depth * slice * sizeof(Word));
};

}  // namespace

CASE(direct, serves_a_stack, .modes = one_policy) {
  pthread_attr_t large;
  pthread_t thread;
  const auto run = [](void*) -> void* {
    std::array<Word, room_words> room;
    round_trips(direct_gpu(), room);
    return nullptr;
  };
  REQUIRE(pthread_attr_init(&large) == 0 && pthread_attr_setstacksize(&large, 2 * staged_bytes) == 0);
  REQUIRE(pthread_create(&thread, &large, run, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
}

CASE(direct, serves_a_shared_mapping, .modes = one_publisher) {
  round_trips(direct_gpu(), shared_words(room_bytes));
}

CASE(direct, serves_the_mappings_of_a_file, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  const int file = new_file();
  round_trips(gpu, map_file(file, PROT_READ | PROT_WRITE, MAP_SHARED));
  const Words view = map_file(file, PROT_READ, MAP_PRIVATE).subspan(margin, words_in(staged_bytes));
  REQUIRE(holds(view, 0, 1));

  const Words own = map_file(file, PROT_READ | PROT_WRITE, MAP_PRIVATE);
  round_trips(gpu, own);
  fill(own, 5);
  gpu.fill(gpu.data, 5);
  const Commands commands;
  gpu.upload(gpu.data, view);
  commands.require_staged(staged_bytes);
  REQUIRE(gpu.holds(gpu.data, 0, 1));
}

// Static data can be deferred, so this is direct only once `auto` has learnt that the host needs it all.
CASE(direct, serves_static_data, .modes = one_publisher) {
  static std::array<Word, room_words> room;
  const Gpu gpu = direct_gpu();
  for (unsigned step = 0; step < 2; ++step) round_trips(gpu, room, false);
  const Counters before = Counters::now();
  round_trips(gpu, room, false);
  REQUIRE_IF_GPUVM(before.since().pinned, >, 3 * staged_bytes);
  if (!under_lazy_policy()) REQUIRE_THAT(before.since().deferred, <, 4);
}

CASE(direct, leaves_the_gaps_of_a_rectangle, .modes = one_publisher) {
  const Gpu gpu = direct_gpu(Rows::bytes);
  const Rows rows;
  constexpr size_t region[] = {Rows::width * sizeof(Word), Rows::height, Rows::depth};
  const auto call = [&](auto function, cl_bool blocking) {
    REQUIRE_CL(function(gpu.queue, gpu.data, blocking, origin, origin, region, 0, 0, Rows::pitch * sizeof(Word),
                        Rows::slice * sizeof(Word), rows.host.data(), 0, nullptr, nullptr));
  };
  rows.round_trips(
      gpu,
      [&](bool up, cl_bool blocking) {
        up ? call(clEnqueueWriteBufferRect, blocking) : call(clEnqueueReadBufferRect, blocking);
      },
      [&] { gpu.stir(gpu.data); });
}

CASE(direct, leaves_the_gaps_of_an_image, .modes = one_policy) {
  const Gpu gpu = direct_gpu(Rows::bytes);
  const Rows rows;
  constexpr size_t region[] = {Rows::width, Rows::height, Rows::depth};
  cl_mem image =
      create(clCreateImage3D, gpu.context, 0, &four_bytes, region[0], region[1], region[2], 0, 0, nullptr);
  const auto call = [&](auto function, cl_bool blocking) {
    REQUIRE_CL(function(gpu.queue, image, blocking, origin, region, Rows::pitch * sizeof(Word),
                        Rows::slice * sizeof(Word), rows.host.data(), 0, nullptr, nullptr));
  };
  const auto stir = [&] {
    REQUIRE_CL(clEnqueueCopyImageToBuffer(gpu.queue, image, gpu.data, origin, region, 0, 0, nullptr, nullptr));
    gpu.stir(gpu.data);
    REQUIRE_CL(clEnqueueCopyBufferToImage(gpu.queue, gpu.data, image, 0, origin, region, 0, nullptr, nullptr));
  };
  rows.round_trips(
      gpu,
      [&](bool up, cl_bool blocking) {
        up ? call(clEnqueueWriteImage, blocking) : call(clEnqueueReadImage, blocking);
      },
      stir);
}

CASE(direct, serves_a_part_of_a_buffer, .modes = one_policy) {
  constexpr size_t offset = 12;
  const Gpu gpu = direct_gpu(staged_bytes + 2 * offset);
  const Words array = shared_words(staged_bytes);
  gpu.fill(gpu.data, 1);
  const Commands commands;
  gpu.download(array, gpu.data, CL_TRUE, offset);
  REQUIRE(holds(array, 1, 0, words_in(offset)));
  gpu.upload(gpu.data, fill(array, 2, words_in(offset)), CL_TRUE, offset);
  commands.require_staged(2 * staged_bytes);
  std::vector<Word> expected(words_in(gpu.bytes));
  fill(fill(expected, 1).subspan(words_in(offset), array.size()), 2, words_in(offset));
  REQUIRE(gpu.equals(gpu.data, expected));
}

CASE(direct, fills_a_new_buffer, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  for (const cl_mem_flags flags : {CL_MEM_READ_WRITE, CL_MEM_READ_ONLY}) {
    const Words array = fill(shared_words(4 * MiB), 1);
    const Commands commands;
    cl_mem filled = gpu.buffer(array.size_bytes(), flags | CL_MEM_COPY_HOST_PTR, array.data());
    REQUIRE(munmap(array.data(), array.size_bytes()) == 0);
    commands.require_staged(array.size_bytes());
    REQUIRE_THAT(info<cl_mem_flags>(clGetMemObjectInfo, filled, CL_MEM_FLAGS), ==,
                 flags | CL_MEM_COPY_HOST_PTR);
    REQUIRE(gpu.with_new_queue().holds(filled, 1));
  }
}

CASE(direct, takes_bytes_that_are_still_deferred) {
  const Gpu gpu = direct_gpu(2 * staged_bytes), half = gpu.resized(staged_bytes);
  const Words array = gpu.receive(gpu.allocate(), 1);
  constexpr size_t row = 4 * KiB, region[] = {row, staged_bytes / row, 1};
  REQUIRE_CL(clEnqueueWriteBufferRect(gpu.queue, half.data, CL_FALSE, origin, origin, region, 0, 0, 2 * row, 0,
                                      array.data(), 0, nullptr, nullptr));
  gpu.finish();
  gpu.receive(array, 2);
  REQUIRE_CL(clEnqueueReadBufferRect(gpu.queue, half.data, CL_FALSE, origin, origin, region, 0, 0, 2 * row, 0,
                                     array.data(), 0, nullptr, nullptr));
  gpu.finish();
  for (size_t first = 0; first < array.size(); first += words_in(row))
    REQUIRE(holds(array.subspan(first, words_in(row)), 1 + first / words_in(row) % 2, 0, first));
}

// The driver has pinned it, and nothing is faster.
CASE(direct, leaves_mapped_memory_to_the_driver, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  cl_mem pinned = gpu.buffer(staged_bytes, CL_MEM_ALLOC_HOST_PTR);
  const Words array = gpu.view(create(clEnqueueMapBuffer, gpu.queue, pinned, CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, staged_bytes, 0, nullptr, nullptr));
  const Commands commands;
  const Counters before = Counters::now();
  for (unsigned step = 0; step < 3; ++step) gpu.round_trip(array);
  REQUIRE_IF_MOCK(commands.since(), ==, 6);
  REQUIRE_THAT(before.since().deferred + before.since().pinned, ==, 0);
}

// Rect and image transfers. The device's side is always packed; the host's may have gaps.
#include "support/harness/scene.h"

using namespace support;

namespace {

constexpr size_t origin[3] = {};
constexpr Word gap_seed = 99;
constexpr cl_image_format format{CL_RGBA, CL_UNSIGNED_INT32};
constexpr size_t pixel_bytes = 16;
constexpr cl_mem_object_type rect = CL_MEM_OBJECT_BUFFER;

struct Shape {
  cl_mem_object_type type;
  size_t width, rows, slices;  // the layers of a 1D array are its rows
  size_t row_gap = 0;          // in bytes
  size_t slice_gap = 0;        // in rows

  size_t row_bytes() const { return width * pixel_bytes; }
  size_t row_pitch() const { return row_bytes() + row_gap; }
  size_t slice_pitch() const { return row_pitch() * (rows + slice_gap); }
  size_t packed_bytes() const { return row_bytes() * rows * slices; }
  size_t host_bytes() const { return slice_pitch() * slices; }
  bool has_gaps() const { return host_bytes() != packed_bytes(); }

  // As OpenCL wants them: zero for "packed", and for an image that has no such thing.
  size_t row_argument() const { return row_gap ? row_pitch() : 0; }
  size_t slice_argument() const {
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY) return row_argument();
    return slices > 1 && (row_gap || slice_gap) ? slice_pitch() : 0;
  }

  // The host's word at this index when the packed side holds the pattern.
  Word expected(size_t index, Word seed, unsigned stirs) const {
    const size_t byte = index * sizeof(Word), slice = byte / slice_pitch();
    const size_t row = byte % slice_pitch() / row_pitch(), column = byte % row_pitch();
    if (row >= rows || column >= row_bytes()) return pattern(index, gap_seed);
    return stirred(pattern(words_in((slice * rows + row) * row_bytes() + column), seed), stirs);
  }
};

// Kernels work on `packed`; transfers use `object`, which is an image or, for a rect, that same buffer.
struct Canvas {
  explicit Canvas(Shape of)
      : shape(of),
        words(fill(heap_words(of.host_bytes()), gap_seed)),
        packed(device.buffer(of.packed_bytes())),
        region{of.type == rect ? of.row_bytes() : of.width, of.rows, of.slices} {
    object = of.type == rect ? packed : new_image(0, nullptr);
  }

  cl_mem new_image(cl_mem_flags flags, void* host) const {
    cl_image_desc description{};
    description.image_type = shape.type;
    description.image_width = shape.width;
    description.image_height = shape.rows;
    description.image_depth = shape.slices;
    description.image_array_size = shape.type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? shape.rows : shape.slices;
    description.image_row_pitch = host ? shape.row_argument() : 0;
    description.image_slice_pitch = host ? shape.slice_argument() : 0;
    return create(clCreateImage, device.context, flags, &format, &description, host);
  }

  void download(cl_bool blocking, cl_event* done = nullptr) const {
    if (shape.type == rect) {
      REQUIRE_CL(clEnqueueReadBufferRect(device.queue, packed, blocking, origin, origin, region, 0, 0,
                                         shape.row_argument(), shape.slice_argument(), words.data(), 0, nullptr,
                                         done));
      return;
    }
    REQUIRE_CL(
        clEnqueueCopyBufferToImage(device.queue, packed, object, 0, origin, region, 0, nullptr, nullptr));
    REQUIRE_CL(clEnqueueReadImage(device.queue, object, blocking, origin, region, shape.row_argument(),
                                  shape.slice_argument(), words.data(), 0, nullptr, done));
  }

  void upload(cl_bool blocking, cl_event* done = nullptr) const {
    if (shape.type == rect) {
      REQUIRE_CL(clEnqueueWriteBufferRect(device.queue, packed, blocking, origin, origin, region, 0, 0,
                                          shape.row_argument(), shape.slice_argument(), words.data(), 0,
                                          nullptr, done));
      return;
    }
    REQUIRE_CL(clEnqueueWriteImage(device.queue, object, blocking, origin, region, shape.row_argument(),
                                   shape.slice_argument(), words.data(), 0, nullptr, done));
    unpack(object);
  }

  void unpack(cl_mem image) const {
    REQUIRE_CL(clEnqueueCopyImageToBuffer(device.queue, image, packed, origin, region, 0, 0, nullptr, nullptr));
  }

  void defer(Word seed) const {
    const Counters before = Counters::now();
    device.fill(packed, seed);
    download(CL_TRUE);
    if (!shape.has_gaps()) REQUIRE_IF_LAZY(before.since().downloaded, <=, shape.packed_bytes() / 4);
  }

  void require_host_holds(Word seed, unsigned stirs) const {
    for (size_t index = 0; index < words.size(); ++index)
      REQUIRE_THAT(words[index], ==, shape.expected(index, seed, stirs));
  }

  Device device = Device::open();
  Shape shape;
  Words words;
  cl_mem packed, object;
  size_t region[3];
};

void round_trips(Shape shape) {
  if (!copies_images_of_type(shape.type)) skip("the driver cannot copy such an image");
  const Canvas canvas(shape);
  constexpr unsigned steps = 8;
  canvas.defer(1);
  for (unsigned step = 0; step < steps; ++step) {
    const cl_bool blocking = step < steps / 2;
    canvas.device.fill(canvas.packed, 2);
    canvas.upload(blocking);
    canvas.device.stir(canvas.packed);
    canvas.download(blocking);
  }
  canvas.device.finish();
  if (shape.has_gaps())
    REQUIRE_THAT(Counters::now().deferred, ==, 0);
  else
    REQUIRE_IF_LAZY(Counters::now().moved(), <=, 3 * shape.host_bytes());
  canvas.require_host_holds(1, steps);

  for (size_t index = 0; index < canvas.words.size(); ++index)
    canvas.words[index] = shape.expected(index, 3, 0);
  canvas.upload(CL_TRUE);
  REQUIRE(canvas.device.holds(canvas.packed, 3));
}

void created_from_a_result(Shape shape) {
  const Canvas canvas(shape);
  canvas.defer(1);
  cl_mem image = nullptr;
  // An image reports the pitch that it was made with, so one with gaps can only be made by the driver.
  REQUIRE_MOVES_AT_MOST(shape.row_gap ? 2 * shape.host_bytes() : shape.packed_bytes() / 4,
                        image = canvas.new_image(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, canvas.words.data()));
  REQUIRE_THAT(info<cl_mem_flags>(clGetMemObjectInfo, image, CL_MEM_FLAGS), ==,
               CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR);
  canvas.defer(2);
  canvas.unpack(image);
  REQUIRE(canvas.device.holds(canvas.packed, 1));
}

void events_have_types(Shape shape, cl_command_type read, cl_command_type write) {
  const Canvas canvas(shape);
  canvas.defer(1);
  cl_event down = nullptr, up = nullptr;
  canvas.download(CL_FALSE, &down);
  canvas.upload(CL_FALSE, &up);
  REQUIRE_THAT(info<cl_command_type>(clGetEventInfo, down, CL_EVENT_COMMAND_TYPE), ==, read);
  REQUIRE_THAT(info<cl_command_type>(clGetEventInfo, up, CL_EVENT_COMMAND_TYPE), ==, write);
}

constexpr Modes undeferred = mode::plain | mode::lazy_remap;

constexpr Shape plane{CL_MEM_OBJECT_IMAGE2D, 250, 300, 1},
    plane_with_gaps{CL_MEM_OBJECT_IMAGE2D, 250, 300, 1, 96};

}  // namespace

CASE(rects, plane) { round_trips({rect, 250, 300, 1}); }
CASE(rects, plane_with_gaps, .modes = undeferred) { round_trips({rect, 250, 300, 1, 52}); }
CASE(rects, volume) { round_trips({rect, 50, 30, 70}); }
CASE(rects, volume_with_gaps, .modes = undeferred) { round_trips({rect, 50, 30, 70, 20, 3}); }
CASE(rects, events) {
  events_have_types({rect, 250, 300, 1}, CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT);
}

CASE(rects, tile_lands_inside_a_deferred_array) {
  const Scene scene;
  constexpr size_t pitch = 4 * KiB, from[3] = {64, 5, 0}, to[3] = {1000, 300, 0}, tile[3] = {3000, 400, 1};
  scene.defer(1);
  scene.fill(scene.data, 2);
  REQUIRE_CL(clEnqueueReadBufferRect(scene.queue, scene.data, CL_TRUE, from, to, tile, 2 * pitch, 0, pitch, 0,
                                     scene.words.data(), 0, nullptr, nullptr));
  for (size_t index = 0; index < array_words; ++index) {
    const size_t column = index * sizeof(Word) % pitch - to[0], row = index * sizeof(Word) / pitch - to[1];
    const bool inside = column < tile[0] && row < tile[1];
    const size_t source = words_in((from[1] + row) * 2 * pitch + from[0] + column);
    REQUIRE_THAT(scene.words[index], ==, inside ? pattern(source, 2) : pattern(index, 1));
  }
}

// Only the rows belong to a download in flight; the program may use the gaps meanwhile.
CASE(rects, gap_is_written_during_the_download) {
  const Scene scene;
  constexpr size_t left_half[3] = {2 * KiB, array_bytes / (4 * KiB), 1}, in_a_gap = middle + words_in(3 * KiB);
  scene.defer(1);
  scene.stall();
  REQUIRE_CL(clEnqueueReadBufferRect(scene.queue, scene.data, CL_FALSE, origin, origin, left_half, 4 * KiB, 0,
                                     4 * KiB, 0, scene.words.data(), 0, nullptr, nullptr));
  scene.words[in_a_gap] = 42;
  scene.finish();
  REQUIRE(scene.words[in_a_gap] == 42 && holds(scene.words.first(in_a_gap), 1));
}

// A gap may hold a semaphore, which Linux reads for a waiter that no guard sees.
CASE(rects, gaps_are_never_protected, .modes = undeferred) {
  const Canvas canvas({rect, 250, 300, 1, 96});
  Word* const in_a_gap = &canvas.words[words_in(150 * canvas.shape.row_pitch()) - 1];
  for (const bool up : {false, true}) {
    up ? canvas.upload(CL_TRUE) : canvas.download(CL_TRUE);
    const Counters before = Counters::now();
    *static_cast<volatile Word*>(in_a_gap) = 42;
    REQUIRE_THAT(before.since().faults, ==, 0);
  }
}

CASE(images, line, .modes = ~mode::auto_gpu) { round_trips({CL_MEM_OBJECT_IMAGE1D, 8192, 1, 1}); }
CASE(images, line_array) { round_trips({CL_MEM_OBJECT_IMAGE1D_ARRAY, 250, 300, 1}); }
CASE(images, line_array_with_gaps, .modes = undeferred) {
  round_trips({CL_MEM_OBJECT_IMAGE1D_ARRAY, 250, 300, 1, 96});
}
CASE(images, plane) { round_trips(plane); }
CASE(images, plane_with_gaps, .modes = undeferred) { round_trips(plane_with_gaps); }
CASE(images, plane_array) { round_trips({CL_MEM_OBJECT_IMAGE2D_ARRAY, 50, 30, 70}); }
CASE(images, plane_array_with_gaps, .modes = undeferred) {
  round_trips({CL_MEM_OBJECT_IMAGE2D_ARRAY, 50, 30, 70, 32, 3});
}
CASE(images, volume) { round_trips({CL_MEM_OBJECT_IMAGE3D, 50, 30, 70}); }
CASE(images, volume_with_gaps, .modes = undeferred) { round_trips({CL_MEM_OBJECT_IMAGE3D, 50, 30, 70, 32, 3}); }
CASE(images, created_from_a_plane) { created_from_a_result(plane); }
CASE(images, created_from_a_plane_with_gaps, .modes = undeferred) { created_from_a_result(plane_with_gaps); }
CASE(images, created_from_a_volume) { created_from_a_result({CL_MEM_OBJECT_IMAGE3D, 50, 30, 70}); }
CASE(images, events) { events_have_types(plane, CL_COMMAND_READ_IMAGE, CL_COMMAND_WRITE_IMAGE); }

CASE(images, result_goes_on_to_a_buffer) {
  const Canvas canvas(plane);
  cl_mem copy = canvas.device.buffer(plane.packed_bytes());
  canvas.defer(1);
  REQUIRE_MOVES_AT_MOST(plane.packed_bytes() / 4, canvas.device.upload(copy, canvas.words));
  REQUIRE(canvas.device.holds(copy, 1));
}

CASE(images, wrap_a_deferred_array, .environment = "POCL_MAX_PTHREAD_COUNT=1") {
  const Canvas canvas(plane);
  canvas.defer(1);
  canvas.device.fill(canvas.packed, 2);
  canvas.unpack(canvas.new_image(CL_MEM_USE_HOST_PTR, canvas.words.data()));
  REQUIRE(canvas.device.holds(canvas.packed, 1));
}

CASE(images, region_past_the_end_is_refused) {
  const Canvas canvas(plane);
  canvas.defer(1);
  constexpr size_t one_row_down[3] = {0, 1, 0};
  REQUIRE_THAT(clEnqueueReadImage(canvas.device.queue, canvas.object, CL_TRUE, one_row_down, canvas.region, 0,
                                  0, canvas.words.data(), 0, nullptr, nullptr),
               ==, CL_INVALID_VALUE);
  canvas.require_host_holds(1, 0);
}

CASE(rects, of_a_sub_buffer_are_left_to_the_driver, .modes = ~mode::auto_gpu) {
  const Scene scene;
  cl_mem part = scene.sub_buffer(MiB, MiB);
  const size_t region[3] = {KiB, KiB, 1};
  const Words sent = fill(heap_words(MiB), 1), received = heap_words(MiB);
  REQUIRE_CL(clEnqueueWriteBufferRect(scene.queue, part, CL_TRUE, origin, origin, region, 0, 0, 0, 0,
                                      sent.data(), 0, nullptr, nullptr));
  REQUIRE_CL(clEnqueueReadBufferRect(scene.queue, part, CL_TRUE, origin, origin, region, 0, 0, 0, 0,
                                     received.data(), 0, nullptr, nullptr));
  REQUIRE(holds(received, 1));
  REQUIRE_THAT(Counters::now().deferred, ==, 0);
}

CASE(images, in_a_buffer_are_left_to_the_driver, .modes = ~mode::auto_gpu) {
  const Device device = Device::open();
  constexpr size_t bytes = 128 * KiB;
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
  description.image_width = bytes / pixel_bytes;
  description.buffer = device.buffer(bytes);
  cl_mem image = create(clCreateImage, device.context, 0, &format, &description, nullptr);
  device.fill(description.buffer, 1);
  const size_t region[3] = {description.image_width, 1, 1};
  const Words words = heap_words(bytes);
  REQUIRE_CL(clEnqueueReadImage(device.queue, image, CL_TRUE, origin, region, 0, 0, words.data(), 0, nullptr,
                                nullptr));
  REQUIRE(holds(words, 1));
  REQUIRE_THAT(Counters::now().deferred, ==, 0);
}

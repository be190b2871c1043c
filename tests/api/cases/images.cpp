// Arrays linked to images, whose rows and slices may have gaps between them on the host.
#include "api/back_ends/picture.h"

using namespace api_test;

namespace {

constexpr Shape dense{CL_MEM_OBJECT_IMAGE2D, 128, 512, 1, 2048, 1 * MiB};
constexpr Shape pitched{CL_MEM_OBJECT_IMAGE2D, 500, 800, 1, 8112, 8112UL * 800};
constexpr Shape shapes[] = {dense,
                            pitched,
                            {CL_MEM_OBJECT_IMAGE1D, 2000, 1, 1, 32000, 32000},
                            {CL_MEM_OBJECT_IMAGE1D_ARRAY, 300, 1, 40, 4800, 5000},
                            {CL_MEM_OBJECT_IMAGE2D, 3, 200, 1, 53, 53UL * 200},
                            {CL_MEM_OBJECT_IMAGE2D_ARRAY, 30, 20, 15, 512, 512UL * 22},
                            {CL_MEM_OBJECT_IMAGE3D, 30, 20, 15, 496, 10003}};

void round_trips(cl_mem_flags flags) {
  start();
  for (const Shape& shape : shapes) {
    if (!copies_images_of_type(shape.type)) continue;
    const Counters before = Counters::now();
    const Picture picture(shape);
    REQUIRE_OK(picture.link(make_image(shape, flags)));
    picture.stir();
    picture.stir();
    REQUIRE_THAT(before.since().downloaded, <=, 4 * page_bytes);
    REQUIRE(picture.holds(1, 2));
    REQUIRE_THAT(before.since().uploaded, ==, shape.payload());
    picture.write(2);
    picture.stir();
    REQUIRE(picture.holds(2, 1));
    REQUIRE_OK(gpuvm_unlink(picture.host(), 0));
  }
}

}  // namespace

CASE(images, of_every_kind_keep_their_gaps, .modes = mode::opencl) { round_trips(0); }

CASE(images, may_be_closed_to_the_host, .modes = mode::opencl) { round_trips(CL_MEM_HOST_NO_ACCESS); }

CASE(images, move_only_what_is_touched, .modes = mode::opencl) {
  start();
  const Picture picture(pitched, 0);
  REQUIRE_OK(picture.link(make_image(pitched)));
  picture.overwrite(2);
  unsigned char* gap = picture.host() + 400 * pitched.row_pitch - 1;
  REQUIRE_THAT((*gap)++, ==, gap_byte);
  picture.stir();
  REQUIRE_THAT(Counters::now().uploaded, <=, block);
  REQUIRE_THAT(Counters::now().downloaded, <=, block + 2 * page_bytes);
  REQUIRE_THAT(--*gap, ==, gap_byte);
  REQUIRE(picture.holds(2, 1));
}

// On a GPU, an array that moves this often would be staged and then pinned.
CASE(images, keep_their_gaps_when_they_move_often, .modes = mode::opencl) {
  start();
  const Picture picture(pitched);
  REQUIRE_OK(picture.link(make_image(pitched)));
  for (Word seed = 1; seed < 6; ++seed) {
    picture.write(seed);
    picture.stir();
    REQUIRE_OK(gpuvm_settle(picture.host(), pitched.host_bytes(), GPUVM_READ_ONLY));
    REQUIRE(picture.holds(seed, 1));
  }
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
}

CASE(images, pass_between_devices_directly, .modes = mode::opencl) {
  start(2);
  for (const Shape& shape : shapes) {
    if (!copies_images_of_type(shape.type)) continue;
    const Picture picture(shape);
    for (const unsigned number : {0, 1}) REQUIRE_OK(picture.link(make_image(shape), number));
    picture.stir(0);
    const Counters before = Counters::now();
    picture.stir(1);
    REQUIRE_THAT(before.since().moved(), <=, 4 * page_bytes);
    REQUIRE_THAT(before.since().device_copied, >=, shape.payload() - 2 * page_bytes);
    REQUIRE(picture.holds(1, 2));
  }
}

CASE(images, pass_to_and_from_buffers, .modes = mode::opencl) {
  start(2);
  const Words words = fill(heap_words(1 * MiB + 4).subspan(1), 1);
  REQUIRE_OK(gpuvm_link(words.data(), 1 * MiB, 0, make_image(dense), GPUVM_ON_HOST));
  add_link(words, managed, 1);
  stir(words, 1);
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  REQUIRE_OK(gpuvm_kernel_end(words.data(), 0));
  stir(words, 1);
  REQUIRE_THAT(Counters::now().device_copied, ==, 2 * (1 * MiB - page_bytes));
  REQUIRE(holds(words, 1, 2));

  // A buffer holds the gaps too, so they must come from the host.
  const Picture picture(pitched, 0);
  const Words all(reinterpret_cast<Word*>(picture.host()), words_in(pitched.host_bytes()));
  REQUIRE_OK(picture.link(make_image(pitched)));
  add_link(all, GPUVM_ON_HOST, 1);
  picture.stir();
  REQUIRE(std::ranges::equal(seen_by_kernel(all, 1), all) && picture.holds(1, 1));
}

CASE(images, that_do_not_fit_are_refused, .modes = mode::opencl) {
  start();
  void* host = gpuvm_alloc(4 * MiB);
  cl_mem image = make_image(dense);
  const auto link = [&](size_t bytes, size_t row_pitch, size_t slice_pitch, void* memory) {
    return gpuvm_link_image(host, bytes, row_pitch, slice_pitch, 0, memory, GPUVM_ON_HOST);
  };
  REQUIRE_ERROR(link(1 * MiB, 0, 0, nullptr), GPUVM_ENULL, "image");
  REQUIRE_ERROR(link(1 * MiB, 0, 0, opencl().buffer(1 * MiB)), GPUVM_EARG, "is a buffer");
  REQUIRE_ERROR(link(1 * MiB + 1, 0, 0, image), GPUVM_EARG, "image is smaller");
  REQUIRE_ERROR(link(1 * MiB, 4096, 0, image), GPUVM_EARG, "too short");
  REQUIRE_ERROR(link(1 * MiB, 2047, 0, image), GPUVM_EARG, "pitch");
  REQUIRE_ERROR(link(1 * MiB, 0, 2048, image), GPUVM_EARG, "pitch");
  REQUIRE_ERROR(link(1 * MiB, SIZE_MAX / 2, 0, image), GPUVM_EARG, "pitch");
  REQUIRE_OK(link(2 * MiB - 2048, 4096, 0, image));
}

CASE(images, in_a_buffer_may_be_closed_to_the_host, .modes = mode::opencl) {
  start();
  const Shape shape{CL_MEM_OBJECT_IMAGE1D_BUFFER, block / pixel_bytes, 1, 1, block, block};
  cl_mem storage = opencl().buffer(block);
  const Words words = fill(aligned_words(block), 1);
  REQUIRE_OK(
      gpuvm_link(words.data(), block, 0, make_image(shape, CL_MEM_HOST_NO_ACCESS, storage), GPUVM_ON_HOST));
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  opencl().stir(storage);
  REQUIRE_OK(gpuvm_kernel_end(words.data(), 0));
  REQUIRE_THAT(Counters::now().moved(), ==, block);
  REQUIRE(holds(words, 1, 1));
}

CASE(images, meet_a_sub_buffer_through_the_host, .modes = mode::opencl) {
  start(2);
  const Shape shape{CL_MEM_OBJECT_IMAGE2D, 64, 64, 1, 64 * pixel_bytes, block};
  const Picture picture(shape, 0);
  const cl_buffer_region region{block, block};
  cl_mem part = create(clCreateSubBuffer, opencl().buffer(2 * block), 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
  REQUIRE_OK(picture.link(make_image(shape)));
  REQUIRE_OK(gpuvm_link(picture.host(), block, 1, part, GPUVM_ON_HOST));
  picture.stir();
  stir({reinterpret_cast<Word*>(picture.host()), words_in(block)}, 1);
  picture.stir();
  REQUIRE(picture.holds(1, 3));
  REQUIRE_THAT(Counters::now().device_copied, ==, 0);
}

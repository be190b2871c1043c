// One array with links whose gaps differ, so that no device holds all that another does.
#include <sys/mman.h>

#include <chrono>
#include <thread>

#include "api/back_ends/picture.h"

using namespace api_test;

namespace {

// Whole pages, so that no edge brings anything to the host. The second has its only gap after the last pixel.
constexpr Shape gaps_between{CL_MEM_OBJECT_IMAGE2D, 100, 64, 1, 2048, 2048UL * 64};
constexpr Shape gap_after{CL_MEM_OBJECT_IMAGE2D, 128, 60, 1, 2048, 2048UL * 64};

// The image is on device 0, and a buffer on device 1.
Words link_image_and_buffer(const Picture& picture, const Shape& shape) {
  const Words all(reinterpret_cast<Word*>(picture.host()), words_in(shape.host_bytes()));
  REQUIRE_OK(picture.link(make_image(shape)));
  opencl(1).fill(static_cast<cl_mem>(add_link(all, GPUVM_ON_HOST, 1)), 9);
  REQUIRE_CL(clFinish(opencl(1).queue));
  return all;
}

template <class Kernel>
void require_no_download(Kernel kernel) {
  const Counters before = Counters::now();
  kernel();
  REQUIRE_THAT(before.since().downloaded, ==, 0);
}

}  // namespace

CASE(images, leave_a_buffer_to_take_the_gaps_from_the_host, .modes = mode::opencl) {
  start(2);
  for (const Shape& shape : {gaps_between, gap_after}) {
    const Picture picture(shape, 0);
    const Words all = link_image_and_buffer(picture, shape);
    require_no_download([&] { picture.stir(); });
    REQUIRE_THAT(Use(all, GPUVM_READ_WRITE, 1).peek().back(), ==, gap_byte * 0x01010101U);
    REQUIRE(picture.holds(1, 1));
  }
}

CASE(images, with_an_unfinished_kernel_keep_their_gaps_from_a_buffer, .modes = mode::opencl) {
  start(2);
  const Picture picture(gaps_between, 0);
  const Words all = link_image_and_buffer(picture, gaps_between);
  require_no_download([&] { picture.stir(); });
  const Gate gate;
  picture.stir();
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    gate.open();
  });
  REQUIRE_OK(gpuvm_kernel_begin_on(all.data(), 1, GPUVM_READ_WRITE, opencl(1).queue));
  REQUIRE_OK(gpuvm_kernel_end_on(all.data(), 1, opencl(1).queue));
  REQUIRE(picture.holds(1, 2));
}

CASE(images, that_are_overwritten_keep_a_buffers_results_in_their_gaps, .modes = mode::opencl) {
  start(2);
  for (const Shape& shape : {gaps_between, gap_after}) {
    const Picture picture(shape, 0);
    const Words all = link_image_and_buffer(picture, shape);
    require_no_download([&] { overwrite(all, 2, 1); });
    picture.overwrite(3);
    REQUIRE_THAT(all.front(), ==, pattern(0, 3));
    REQUIRE_THAT(all.back(), ==, pattern(all.size() - 1, 2));
  }
}

CASE(images, that_are_overwritten_fetch_nothing_that_they_hold, .modes = mode::opencl) {
  start(2);
  constexpr Shape without_gaps{CL_MEM_OBJECT_IMAGE2D, 128, 64, 1, 2048, 2048UL * 64};
  const Picture picture(gaps_between, 0);
  REQUIRE_OK(picture.link(make_image(gaps_between)));
  REQUIRE_OK(gpuvm_link(picture.host(), without_gaps.host_bytes(), 1, make_image(without_gaps), GPUVM_ON_HOST));
  picture.stir();
  picture.use(GPUVM_WRITE_ONLY, 1, [](const Device& cl, cl_mem packed) { cl.fill(packed, 2); });
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE_THAT(*reinterpret_cast<Word*>(picture.host()), ==, pattern(0, 2));
}

CASE(images, keep_a_hooks_changes_in_their_gaps_on_the_host, .modes = mode::opencl) {
  start(2);
  const Picture picture(gaps_between, 0);
  const Words all = link_image_and_buffer(picture, gaps_between);
  const auto flip_last = [](void* copy, const void*, size_t bytes, void*) {
    static_cast<Word*>(copy)[words_in(bytes) - 1] ^= 1;
  };
  REQUIRE_OK(gpuvm_set_post_copy(all.data(), flip_last, nullptr));
  require_no_download([&] { overwrite(all, 2, 1); });
  picture.overwrite(3);
  REQUIRE_THAT(seen_by_kernel(all, 1).back(), ==, pattern(all.size() - 1, 2));
  REQUIRE_THAT(all.back(), ==, pattern(all.size() - 1, 2) ^ 1);
}

CASE(images, in_an_unended_use_leave_replaced_pages_alone, .modes = mode::opencl_dlopen) {
  start(2);
  const Words words = mapped_words(gaps_between.host_bytes());
  REQUIRE_OK(gpuvm_link_image(words.data(), words.size_bytes(), gaps_between.row_pitch, 0, 0,
                              make_image(gaps_between), GPUVM_ON_HOST));
  add_link(words, GPUVM_ON_HOST, 1);
  require_no_download([&] { overwrite(words, 2, 1); });
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_WRITE_ONLY));
  REQUIRE(mmap(words.data(), words.size_bytes(), PROT_READ | PROT_WRITE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == words.data());
  fill(words, 3);
  REQUIRE_OK(gpuvm_unlink(words.data(), all_devices));
  REQUIRE(holds(words, 3));
}

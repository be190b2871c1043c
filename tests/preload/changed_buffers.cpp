// An upload of bytes that the buffer already held may be dropped, unless something changed the buffer since.
#include <cstring>

#include "support/harness/scene.h"

using namespace support;

constexpr size_t zeros[3] = {};
constexpr size_t block[3] = {KiB, 512, 1};  // in bytes and rows
constexpr size_t pixels[3] = {256, 256, 1};
constexpr cl_image_format word_format{CL_R, CL_UNSIGNED_INT32};

// Kernels are launched only by the change itself, so that nothing else can void the proof.
template <class Change>
static void survives(Change change, cl_mem_flags flags = CL_MEM_READ_WRITE) {
  Scene scene;
  cl_mem other = scene.data;
  scene.fill(other, 2);
  scene.data = scene.buffer(array_bytes, flags);
  scene.share(1);
  for (const bool after_download : {false, true}) {
    if (after_download) scene.download(scene.words, scene.data);
    change(scene, other);
    scene.finish();
    REQUIRE_MOVES_AT_MOST(edge_bytes, scene.upload(scene.data, scene.words));
    REQUIRE(scene.holds(scene.data, 1));
  }
  // A download of an unchanged buffer may be dropped likewise.
  scene.download(scene.words, scene.data);
  change(scene, other);
  scene.download(scene.words, scene.data);
  REQUIRE(scene.equals(scene.data, scene.words));
  REQUIRE(memcmp(scene.words.data(), fill(heap_words(array_bytes), 1).data(), array_bytes) != 0);
}

static void overwrite(cl_command_queue queue, cl_mem buffer) {
  const Word value = 42;
  REQUIRE_CL(clEnqueueFillBuffer(queue, buffer, &value, sizeof value, 64 * KiB, 64 * KiB, 0, nullptr, nullptr));
  REQUIRE_CL(clFinish(queue));
}

CASE(changed_buffers, by_a_kernel) {
  survives([](const Scene& scene, cl_mem) { scene.stir(scene.data); });
}

CASE(changed_buffers, by_a_kernel_although_read_only) {
  survives([](const Scene& scene, cl_mem) { scene.stir(scene.data); }, CL_MEM_READ_ONLY);
}

CASE(changed_buffers, by_a_kernel_that_casts_const_away) {
  survives([](const Scene& scene, cl_mem) {
    cl_program program =
        scene.build("kernel void k(global const uint* p) { ((global uint*)p)[get_global_id(0)] = 9; }");
    cl_kernel kernel = create(clCreateKernel, program, "k");
    set_arguments(kernel, scene.data);
    scene.launch(kernel, scene.data);
  });
}

CASE(changed_buffers, by_a_task) {
  survives([](const Scene& scene, cl_mem) {
    cl_kernel kernel =
        create(clCreateKernel, scene.build("kernel void k(global uint* p) { p[99999] = 9; }"), "k");
    set_arguments(kernel, scene.data);
    REQUIRE_CL(clEnqueueTask(scene.queue, kernel, 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, by_a_fill) {
  survives([](const Scene& scene, cl_mem) { overwrite(scene.queue, scene.data); });
}

CASE(changed_buffers, on_another_queue) {
  survives([](const Scene& scene, cl_mem) { overwrite(scene.with_new_queue().queue, scene.data); });
}

CASE(changed_buffers, through_a_sub_buffer) {
  survives(
      [](const Scene& scene, cl_mem) { scene.upload(scene.sub_buffer(MiB, MiB), fill(heap_words(MiB), 3)); });
}

CASE(changed_buffers, by_a_copy) {
  survives([](const Scene& scene, cl_mem other) {
    REQUIRE_CL(clEnqueueCopyBuffer(scene.queue, other, scene.data, 0, MiB, MiB, 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, by_a_rect_copy) {
  survives([](const Scene& scene, cl_mem other) {
    REQUIRE_CL(clEnqueueCopyBufferRect(scene.queue, other, scene.data, zeros, zeros, block, 0, 0, 0, 0, 0,
                                       nullptr, nullptr));
  });
}

CASE(changed_buffers, by_a_small_upload) {
  survives(
      [](const Scene& scene, cl_mem) { scene.upload(scene.data, fill(heap_words(16), 3), CL_FALSE, MiB); });
}

CASE(changed_buffers, by_an_upload_of_another_array) {
  survives([](const Scene& scene, cl_mem) { scene.upload(scene.data, fill(heap_words(array_bytes), 3)); });
}

CASE(changed_buffers, by_a_rect_upload) {
  survives([](const Scene& scene, cl_mem) {
    REQUIRE_CL(clEnqueueWriteBufferRect(scene.queue, scene.data, CL_TRUE, zeros, zeros, block, 0, 0, 0, 0,
                                        fill(heap_words(MiB), 3).data(), 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, through_a_mapping) {
  survives([](const Scene& scene, cl_mem) {
    void* view = create(clEnqueueMapBuffer, scene.queue, scene.data, CL_TRUE, CL_MAP_WRITE, MiB, MiB, 0,
                        nullptr, nullptr);
    memset(view, 9, MiB);
    REQUIRE_CL(clEnqueueUnmapMemObject(scene.queue, scene.data, view, 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, through_a_mapping_that_stays_open, .modes = mode::plain | mode::lazy_remap) {
  const Scene scene;
  if (!platform_is_pocl()) skip("a mapping may be a copy");
  auto* view = static_cast<Word*>(create(clEnqueueMapBuffer, scene.queue, scene.sub_buffer(0, MiB), CL_TRUE,
                                         CL_MAP_WRITE, 0, MiB, 0, nullptr, nullptr));
  scene.share(1);
  view[words_in(MiB / 2)] = 9;
  REQUIRE_MOVES_AT_MOST(edge_bytes, scene.upload(scene.data, scene.words));
  REQUIRE(scene.holds(scene.data, 1));
}

CASE(changed_buffers, by_a_copy_from_an_image) {
  survives([](const Scene& scene, cl_mem other) {
    cl_mem image = create(clCreateImage2D, scene.context, 0, &word_format, pixels[0], pixels[1], 0, nullptr);
    REQUIRE_CL(clEnqueueCopyBufferToImage(scene.queue, other, image, 0, zeros, pixels, 0, nullptr, nullptr));
    REQUIRE_CL(
        clEnqueueCopyImageToBuffer(scene.queue, image, scene.data, zeros, pixels, MiB, 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, through_an_image_made_of_it) {
  survives([](const Scene& scene, cl_mem other) {
    cl_image_desc description{};
    description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    description.image_width = array_words;
    description.buffer = scene.data;
    cl_mem image = create(clCreateImage, scene.context, 0, &word_format, &description, nullptr);
    const size_t row[3] = {words_in(MiB), 1, 1};
    REQUIRE_CL(clEnqueueCopyBufferToImage(scene.queue, other, image, 0, zeros, row, 0, nullptr, nullptr));
  });
}

CASE(changed_buffers, parent_changes_under_a_sub_buffer) {
  const Scene scene;
  cl_mem part = scene.sub_buffer(0, MiB);
  const Words words = fill(heap_words(MiB), 1);
  scene.upload(part, words);
  overwrite(scene.queue, scene.data);
  REQUIRE_MOVES_AT_MOST(edge_bytes, scene.upload(part, words));
  REQUIRE(scene.holds(part, 1));
}

CASE(changed_buffers, handle_is_reused) {
  Scene scene;
  scene.share(1);
  for (int round = 0; round < 20; ++round) {
    REQUIRE_CL(clReleaseMemObject(scene.data));
    // Drivers hand the same storage out again; with the old bytes in it a dropped copy would go unseen.
    cl_mem between = scene.buffer(array_bytes);
    overwrite(scene.queue, between);
    REQUIRE_CL(clReleaseMemObject(between));
    scene.data = scene.buffer(array_bytes, CL_MEM_READ_ONLY);
    REQUIRE_MOVES_AT_MOST(edge_bytes, scene.upload(scene.data, scene.words));
    REQUIRE(scene.holds(scene.data, 1));
  }
}

CASE(changed_buffers, reused_handle_has_its_own_flags) {
  const Scene scene;
  scene.defer(1);
  for (int round = 0; round < 20; ++round) {
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (round % 2 ? CL_MEM_COPY_HOST_PTR : 0);
    cl_mem buffer = scene.buffer(array_bytes, flags, round % 2 ? scene.words.data() : nullptr);
    REQUIRE_THAT(info<cl_mem_flags>(clGetMemObjectInfo, buffer, CL_MEM_FLAGS), ==, flags);
    REQUIRE_CL(clReleaseMemObject(buffer));
  }
}

// The two parents have the same history, and the driver may give the second part the first one's handle.
CASE(changed_buffers, by_being_a_part_of_another) {
  Scene source, target = source;
  target.data = source.buffer(array_bytes);
  for (Word round = 0; round < 60; ++round) {
    source.fill(source.data, round);
    source.finish();
    cl_mem part = source.sub_buffer(0, array_bytes / 4);
    const Words words = source.words.first(array_words / 4);
    source.download(words, part);
    REQUIRE_CL(clReleaseMemObject(part));
    part = target.sub_buffer(0, array_bytes / 4);
    REQUIRE_MOVES_AT_MOST(edge_bytes, target.upload(part, words));
    REQUIRE(target.holds(part, round));
    REQUIRE_CL(clReleaseMemObject(part));
    std::swap(source.data, target.data);
  }
}

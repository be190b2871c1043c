// What only OpenCL has: images, and work that fails while its context lives on.
#include "rig/scene.h"
#include "support/device.h"

using namespace support;

namespace {

cl_command_queue native(Queue queue) { return static_cast<cl_command_queue>(queue.handle); }

cl_context context_of(Queue queue) {
  return info<cl_context>(clGetCommandQueueInfo, native(queue), CL_QUEUE_CONTEXT);
}

}  // namespace

CASE(opencl, uploads_to_an_image_wait_their_turn, .modes = mode::opencl) {
  constexpr size_t side = 256, origin[3] = {}, region[3] = {side, side, 1};
  const Queue queue = rig().new_queue();
  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc shape{};
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = shape.image_height = side;
  cl_mem image = create(clCreateImage, context_of(queue), CL_MEM_READ_WRITE, &format, &shape, nullptr);
  gpuvm::Link pixels(mapped_words(side * side * sizeof(Word)), 0, image);

  std::vector<Array> results;
  const Gate open = rig().gate(queue);
  for (Word step = 0; step < 3; ++step) {
    fill(pixels, step);
    const gpuvm::Use in(queue, read(pixels));
    const gpuvm::Use out(queue, write(results.emplace_back(pixels.size())));
    REQUIRE_CL(clEnqueueCopyImageToBuffer(native(queue), image, static_cast<cl_mem>(out.buffer()), origin,
                                          region, 0, 0, nullptr, nullptr));
  }
  open();
  for (Word step = 0; step < 3; ++step) REQUIRE(holds(results[step], step));
  REQUIRE_THAT(Counters::now().uploaded, ==, 3 * pixels.size() * sizeof(Word));
}

CASE(opencl, failed_work_is_reported, .modes = mode::opencl) {
  const Queue queue = rig().new_queue();
  Array words = patterned(1 * MiB, 1);
  cl_event doom = create(clCreateUserEvent, context_of(queue));
  cl_event barrier = nullptr;  // PoCL 3.1 crashes when a command fails whose event nobody holds
  REQUIRE_CL(clEnqueueBarrierWithWaitList(native(queue), 1, &doom, &barrier));
  gpuvm::Use(queue, update(words)).end();
  const gpuvm::Event fetched = words.fetch_async();
  REQUIRE_CL(clSetUserEventStatus(doom, -1));
  REQUIRE_THAT(error_of([&] { fetched.wait(); }), ==, GPUVM_EAPI);
  REQUIRE_THAT(error_of([&] { fetched.done(); }), ==, GPUVM_EAPI);
  REQUIRE_THAT(error_of([&] { stir(rig().new_queue(), words); }), ==, GPUVM_EAPI);
}

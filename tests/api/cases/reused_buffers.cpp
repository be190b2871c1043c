// Buffers that are linked or unlinked while commands still use them.
#include "api/back_ends/opencl.h"

using namespace api_test;

namespace {

// A linked array, and a copy of it that is not made before the gate opens.
struct HeldReader {
  explicit HeldReader(unsigned linked_on, bool names_queue = false, cl_mem source = opencl().buffer(block))
      : buffer(source) {
    const Device cl = names_queue ? opencl().with_new_queue() : opencl();
    REQUIRE_OK(gpuvm_link(words.data(), block, linked_on, buffer, GPUVM_ON_HOST));
    REQUIRE_OK(names_queue ? gpuvm_kernel_begin_on(words.data(), 0, GPUVM_READ_ONLY, cl.queue)
                           : gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY));
    REQUIRE_CL(clEnqueueCopyBuffer(cl.queue, buffer, copy, 0, 0, block, 1, &gate, &copied));
    REQUIRE_OK(names_queue ? gpuvm_kernel_end_on(words.data(), 0, cl.queue)
                           : gpuvm_kernel_end(words.data(), 0));
  }

  Words pass_buffer_on(unsigned number) const {
    const Words next = aligned_words(block);
    REQUIRE_OK(gpuvm_unlink(words.data(), 0));
    REQUIRE_OK(gpuvm_link(next.data(), block, number, buffer, GPUVM_ON_HOST));
    return next;
  }

  void require_undisturbed_by_upload(Words next, unsigned number) const {
    while_held_up(Gate(gate), [&] { REQUIRE(holds(seen_by_kernel(fill(next, 2), number), 2)); });
    REQUIRE_CL(clWaitForEvents(1, &copied));
    REQUIRE(opencl().holds(copy, 1));
    REQUIRE_THAT(Counters::now().moved(), ==, 2 * block);
  }

  Words words = fill(aligned_words(block), 1);
  cl_mem buffer, copy = opencl().buffer(block);
  cl_event gate = create(clCreateUserEvent, opencl().context), copied = nullptr;
};

cl_mem part_of(cl_mem pool, size_t offset) {
  const cl_buffer_region region{offset, block};
  return create(clCreateSubBuffer, pool, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

void link_again(unsigned number, bool names_queue) {
  start(2);
  const HeldReader reader(0, names_queue);
  reader.require_undisturbed_by_upload(reader.pass_buffer_on(number), number);
}

void link_behind_a_fill(unsigned filled_on, unsigned linked_on) {
  start(2);
  const Words words = fill(aligned_words(block), 1);
  cl_mem buffer = opencl().buffer(block);
  while_held_up(Gate(filled_on), [&] {
    opencl(filled_on).fill(buffer, 2);
    REQUIRE_OK(gpuvm_link(words.data(), block, linked_on, buffer, GPUVM_ON_HOST));
    const Use reading(words, GPUVM_READ_ONLY);
    opencl(filled_on).finish();
    REQUIRE(holds(reading.peek(), 1));
  });
  REQUIRE_THAT(Counters::now().moved(), ==, block);
}

}  // namespace

CASE(reused_buffers, on_the_same_device, .modes = mode::opencl) { link_again(0, false); }
CASE(reused_buffers, on_another_device, .modes = mode::opencl) { link_again(1, false); }
CASE(reused_buffers, after_a_named_queue, .modes = mode::opencl) { link_again(0, true); }

CASE(reused_buffers, by_the_device_that_stays_linked, .modes = mode::opencl) {
  start(2);
  const HeldReader reader(all_devices);
  REQUIRE_OK(gpuvm_unlink(reader.words.data(), 0));
  reader.require_undisturbed_by_upload(reader.words, 1);
}

CASE(reused_buffers, by_an_array_that_was_linked_to_them_all_along, .modes = mode::opencl) {
  start();
  const HeldReader reader(0, true);
  const Words next = aligned_words(block);
  REQUIRE_OK(gpuvm_link(next.data(), block, 0, reader.buffer, GPUVM_ON_HOST));
  REQUIRE_OK(gpuvm_unlink(reader.words.data(), 0));
  reader.require_undisturbed_by_upload(next, 0);
}

CASE(reused_buffers, by_an_overlapping_part_of_a_pool, .modes = mode::opencl) {
  start();
  cl_mem pool = opencl().buffer(2 * block);
  const HeldReader reader(0, true, part_of(pool, block));
  const Words next = aligned_words(block);
  REQUIRE_OK(gpuvm_unlink(reader.words.data(), 0));
  REQUIRE_OK(gpuvm_link(next.data(), block, 0, part_of(pool, block / 2), GPUVM_ON_HOST));
  reader.require_undisturbed_by_upload(next, 0);
}

CASE(reused_buffers, do_not_hold_up_the_rest_of_their_pool, .modes = mode::opencl) {
  start();
  cl_mem pool = opencl().buffer(2 * block);
  const HeldReader reader(0, true, part_of(pool, 0));
  const Words neighbour = fill(aligned_words(block), 2);
  REQUIRE_OK(gpuvm_link(neighbour.data(), block, 0, part_of(pool, block), GPUVM_ON_HOST));
  REQUIRE_OK(gpuvm_unlink(reader.words.data(), 0));
  REQUIRE(holds(seen_by_kernel(neighbour), 2));
  Gate(reader.gate).open();
  REQUIRE_CL(clWaitForEvents(1, &reader.copied));
  REQUIRE(opencl().holds(reader.copy, 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 2 * block);
}

CASE(reused_buffers, do_not_pass_on_a_failure, .modes = mode::opencl) {
  start();
  const HeldReader reader(0, true);
  const Words next = fill(reader.pass_buffer_on(0), 2);
  REQUIRE_CL(clSetUserEventStatus(reader.gate, -1));
  stir(next);
  REQUIRE(holds(next, 2, 1));
  REQUIRE_THAT(Counters::now().moved(), ==, 3 * block);
}

CASE(reused_buffers, are_overwritten_in_the_same_queue_without_a_wait, .modes = mode::opencl) {
  start();
  const HeldReader reader(0);
  const Words next = reader.pass_buffer_on(0);
  overwrite(next, 2);
  REQUIRE_THAT(Counters::now().moved(), ==, block);
  Gate(reader.gate).open();
  REQUIRE(holds(next, 2) && opencl().holds(reader.copy, 1));
}

CASE(reused_buffers, are_filled_after_the_programs_earlier_commands, .modes = mode::opencl) {
  link_behind_a_fill(0, 0);
}

CASE(reused_buffers, are_filled_after_the_earlier_commands_of_every_device, .modes = mode::opencl) {
  link_behind_a_fill(1, all_devices);
}

// The other thread takes the busy spare buffer, and will find that the array has got one meanwhile.
CASE(reused_buffers, that_turn_out_surplus_cost_no_array_its_room, .modes = mode::opencl) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, 2 * block);
  const Words old = linked(aligned_words(block), 0, managed), shared = linked(aligned_words(block), 1, managed),
              last = linked(aligned_words(block), 2, managed);
  while_held_up(Gate(), [&] {
    Use(old, GPUVM_READ_WRITE).stir();
    REQUIRE_OK(gpuvm_discard(old.data(), GPUVM_ON_DEVICE, 0));
    REQUIRE_OK(gpuvm_unlink(old.data(), 0));
    const std::jthread other([&] { const Use reading(shared, GPUVM_READ_ONLY); });
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    const Use first(shared, GPUVM_READ_ONLY), second(last, GPUVM_READ_ONLY);
    REQUIRE(holds(first.peek(), 1) && holds(second.peek(), 2));
  });
  REQUIRE_THAT(Counters::now().moved(), ==, 3 * block);
}

CASE(reused_buffers, that_hold_the_data_follow_the_queue_of_every_device, .modes = mode::opencl) {
  start(2);
  const Words words = aligned_words(block);
  cl_mem buffer = opencl().buffer(block);
  while_held_up(Gate(1), [&] {
    opencl(1).fill(buffer, 2);
    REQUIRE_OK(gpuvm_link(words.data(), block, all_devices, buffer, GPUVM_ON_DEVICE));
    REQUIRE_THAT(Counters::now().moved(), ==, 0);
    REQUIRE(holds(words, 2));
  });
}

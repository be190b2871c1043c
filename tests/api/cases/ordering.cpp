// What waits for what, shown with queues that are held up; and OpenCL's own kinds of buffer.
#include "api/back_ends/opencl.h"

using namespace api_test;

CASE(ordering, end_and_other_arrays_do_not_wait_for_a_kernel, .modes = mode::opencl) {
  start();
  const Words early = linked(aligned_words(block), 1), late = linked(aligned_words(block + 12), 2);
  const Words input = linked(heap_words(block), 3), term = linked(aligned_words(2 * block), 4);
  stir(early);
  const Gate gate;
  Use(late, GPUVM_READ_WRITE).add(Use(term, GPUVM_READ_ONLY));
  { const Use edges_that_are_only_read(input, GPUVM_READ_ONLY); }
  stir(late);
  REQUIRE(holds(early, 1, 1));
  gate.open();
  REQUIRE(late.back() == stirred(pattern(late.size() - 1, 2) + pattern(late.size() - 1, 4)));
}

CASE(ordering, a_touch_and_an_end_with_edges_wait_for_the_kernel, .modes = mode::opencl) {
  start();
  for (const Words words : {linked(aligned_words(block), 1), linked(heap_words(block), 1)}) {
    while_held_up(Gate(), [&] {
      stir(words);
      REQUIRE(holds(words, 1, 1));
    });
  }
}

CASE(ordering, an_upload_waits_for_the_kernels_that_read, .modes = mode::opencl) {
  start();
  const Words sum = aligned_words(block);
  add_link(sum);
  const Words term = linked(heap_words(block), 1);
  while_held_up(Gate(), [&] {
    {
      const Use reading(term, GPUVM_READ_ONLY);
      Use(sum, GPUVM_READ_WRITE).add(reading);
    }
    REQUIRE(holds(seen_by_kernel(fill(term, 2)), 2));
  });
  REQUIRE(holds(sum, 1));
}

CASE(ordering, a_cached_buffer_is_reused_only_after_its_kernels, .modes = mode::opencl) {
  start();
  set(GPUVM_CTL_DEVICE_BUDGET, block);
  const Words sum = aligned_words(block);
  add_link(sum);
  const Words term = linked(aligned_words(block), 1, managed), next = linked(aligned_words(block), 2, managed);
  const Device other_queue = opencl().with_new_queue();
  while_held_up(Gate(), [&] {
    {
      const Use reading(term, GPUVM_READ_ONLY);
      Use(sum, GPUVM_READ_WRITE).add(reading);
    }
    const Use writing(next, GPUVM_WRITE_ONLY);
    other_queue.fill(static_cast<cl_mem>(gpuvm_xlate(next.data(), 0)), 3);
    other_queue.finish();
  });
  REQUIRE(holds(sum, 1) && holds(next, 3));
}

CASE(ordering, devices_with_one_buffer_may_write_parts_of_one_page, .modes = mode::opencl) {
  start(2);
  const Words words = fill(aligned_words(4 * page_bytes), 1);
  REQUIRE_OK(
      gpuvm_link(words.data(), 4 * page_bytes, all_devices, device().buffer(4 * page_bytes), GPUVM_ON_HOST));
  {
    const Use lower(words, words.first(1500), GPUVM_READ_WRITE, 0);
    lower.stir();
    opencl(0).finish();
    Use(words, words.subspan(1500), GPUVM_READ_WRITE, 1).stir();
  }
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, <, 5 * page_bytes);
}

CASE(ordering, one_buffer_may_serve_all_devices_of_a_context, .modes = mode::opencl) {
  start(2);
  const Words words = fill(heap_words(1 * MiB), 1);
  REQUIRE_OK(gpuvm_link(words.data(), 1 * MiB, all_devices, device().buffer(1 * MiB), GPUVM_ON_HOST));
  REQUIRE(holds(seen_by_kernel(words, 1), 1));
  stir(words, 0);
  stir(words, 1);
  REQUIRE(holds(words, 1, 2));
  REQUIRE_THAT(Counters::now().device_copied, ==, 0);
  REQUIRE(holds(seen_by_kernel(fill(words, 1), 0), 1));
  stir(words, 1);
  REQUIRE(holds(seen_by_kernel(fill(words, 1), 0), 1));  // although that is what this device last saw
}

CASE(buffers, that_the_device_refuses_lose_nothing, .modes = mode::opencl,
     .environment = "POCL_MEMORY_LIMIT=1") {
  start();
  const size_t too_much = info<cl_ulong>(clGetDeviceInfo, opencl().id, CL_DEVICE_MAX_MEM_ALLOC_SIZE) + block;
  if (too_much > 1 * GiB) skip("the device's limit is too high to try");
  set(GPUVM_CTL_DEVICE_BUDGET, PTRDIFF_MAX);
  const Words small = linked(aligned_words(block), 1, managed), large = aligned_words(too_much);
  add_link(large, managed);
  stir(small);
  REQUIRE_ERROR(gpuvm_kernel_begin(large.data(), 0, GPUVM_WRITE_ONLY), GPUVM_EDEVALLOC, "does not fit");
  REQUIRE_THAT(Counters::now().evictions, ==, 1);  // in case that made room
  stir(small);
  REQUIRE(holds(small, 1, 2));
}

CASE(buffers, of_another_context_are_refused, .modes = mode::opencl) {
  start(2, 0, true);
  const Words words = aligned_words(block);
  void* buffer = device(0).buffer(block);
  for (const unsigned number : {1U, all_devices}) {
    REQUIRE_ERROR(gpuvm_link(words.data(), block, number, buffer, GPUVM_ON_DEVICE), GPUVM_EARG, "context");
    REQUIRE(!gpuvm_xlate(words.data(), 0) && is_writable(words.data()));
  }
}

CASE(buffers, in_the_array_itself_are_refused, .modes = mode::opencl) {
  start();
  const Words words = aligned_words(block);
  cl_mem buffer = opencl().buffer(block, CL_MEM_USE_HOST_PTR, words.data());
  REQUIRE_ERROR(gpuvm_link(words.data(), block, 0, buffer, GPUVM_ON_HOST), GPUVM_EARG, "CL_MEM_USE_HOST_PTR");
}

CASE(buffers, may_be_closed_to_the_host_or_released_early, .modes = mode::opencl) {
  start();
  const Words words = fill(heap_words(1 * MiB), 1);
  cl_mem buffer = opencl().buffer(1 * MiB, CL_MEM_HOST_NO_ACCESS);
  REQUIRE_OK(gpuvm_link(words.data(), 1 * MiB, 0, buffer, GPUVM_ON_HOST));
  stir(words);
  REQUIRE_CL(clReleaseMemObject(buffer));
  REQUIRE(holds(words, 1, 1));
}

CASE(buffers, the_programs_own_transfers_may_name_a_linked_array, .modes = mode::opencl) {
  start();
  const Words words = linked(aligned_words(1 * MiB), 1);
  cl_mem other = opencl().buffer(1 * MiB);
  stir(words);
  opencl().upload(other, words);
  REQUIRE(opencl().holds(other, 1, 1));
  stir(words);
  REQUIRE(opencl().holds(opencl().buffer(1 * MiB, CL_MEM_COPY_HOST_PTR, words.data()), 1, 2));
  stir(words);
  opencl().download(words, other);
  REQUIRE(holds(seen_by_kernel(words), 1, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

// The driver writes the array after the call has returned, and so must not find it protected by then.
CASE(buffers, a_transfer_that_does_not_block_keeps_its_pages, .modes = mode::opencl) {
  start();
  const Words words = linked(aligned_words(1 * MiB), 1);
  cl_mem other = opencl().buffer(1 * MiB);
  while_held_up(Gate(), [&] {
    opencl().upload(other, words, CL_FALSE);
    stir(words);
    opencl().finish();
  });
  REQUIRE(opencl().holds(other, 1) && holds(words, 1, 1));
  while_held_up(Gate(), [&] {
    opencl().download(words, other, CL_FALSE);
    stir(words);
  });
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, >=, 2 * MiB);
}

// A direct copy is several commands and some work on the host, yet takes the place of one command in its queue.
#include <utility>

#include "pool/direct.h"

using namespace pool;

namespace {

cl_int status_of(cl_event event) {
  return info<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}

// Each upload is enqueued before the download that gives it its bytes has run.
void relay(const Gpu& gpu, Words array, unsigned rounds, bool with_lists) {
  cl_mem from = gpu.data, to = gpu.buffer(gpu.bytes);
  gpu.fill(from, 1);
  gpu.finish();
  fill(array, 2);
  cl_event last = gpu.stall();
  for (unsigned round = 0; round < rounds; ++round, std::swap(from, to)) {
    last = with_lists ? gpu.start_stir(from, {last}) : gpu.start_stir(from);
    last = with_lists ? gpu.start_download(array, from, {last}) : gpu.start_download(array, from);
    last = with_lists ? gpu.start_upload(to, array, {last}) : gpu.start_upload(to, array);
  }
  wait_for(last);
  REQUIRE(holds(array, 1, rounds) && gpu.holds(from, 1, rounds));
}

Gpu out_of_order(Gpu gpu) {
  static_cast<Device&>(gpu) = gpu.with_new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  return gpu;
}

void check_events(const Gpu& gpu, Words array) {
  const auto check = [&](cl_event event, cl_command_type type) {
    REQUIRE_THAT(info<cl_command_type>(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE), ==, type);
    REQUIRE(info<cl_command_queue>(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) == gpu.queue);
    await([&] { return status_of(event) <= CL_COMPLETE; });
    REQUIRE_THAT(status_of(event), ==, CL_COMPLETE);
    const auto time = [&](cl_profiling_info name) {
      return info<cl_ulong>(clGetEventProfilingInfo, event, name);
    };
    REQUIRE(time(CL_PROFILING_COMMAND_START) <= time(CL_PROFILING_COMMAND_END));
    REQUIRE_CL(clReleaseEvent(event));
  };
  fill(array, 1);
  gpu.stall();
  check(gpu.start_upload(gpu.data, array), CL_COMMAND_WRITE_BUFFER);
  fill(array, 2);
  gpu.stall();
  check(gpu.start_download(array, gpu.data), CL_COMMAND_READ_BUFFER);
  REQUIRE(holds(array, 1));
  cl_event event = nullptr;
  REQUIRE_CL(clEnqueueReadBuffer(gpu.queue, gpu.data, CL_TRUE, 0, gpu.bytes, array.data(), 0, nullptr, &event));
  REQUIRE_THAT(status_of(event), ==, CL_COMPLETE);
  check(event, CL_COMMAND_READ_BUFFER);
}

}  // namespace

CASE(staged_copies, follow_each_other_in_a_queue, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  const Commands commands;
  relay(gpu, shared_words(gpu.bytes), 2, false);
  commands.require_staged(4 * gpu.bytes);
}

CASE(staged_copies, follow_their_wait_lists, .modes = one_policy) {
  const Gpu gpu = out_of_order(direct_gpu());
  const Commands commands;
  relay(gpu, shared_words(gpu.bytes), 2, true);
  commands.require_staged(4 * gpu.bytes);
}

CASE(staged_copies, in_a_deep_queue_do_not_fill_the_device, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  const Words array = shared_words(gpu.bytes);
  relay(gpu, array, 12, false);
  relay(out_of_order(gpu), array, 12, true);
  REQUIRE_IF_MOCK(controls().live_bytes, <=, (3 + 10) * gpu.bytes);  // the program has three
}

CASE(staged_copies, wait_for_another_queue, .modes = one_policy) {
  const Gpu gpu = direct_gpu(), other = out_of_order(gpu.resized(gpu.bytes));
  const Words array = shared_words(gpu.bytes);
  gpu.stall();
  gpu.fill(gpu.data, 1);
  const Commands commands;
  cl_event downloaded = gpu.start_download(array, gpu.data);
  REQUIRE_CL(clEnqueueWriteBuffer(other.queue, other.data, CL_TRUE, 0, gpu.bytes, array.data(), 1, &downloaded,
                                  nullptr));
  other.finish();
  commands.require_staged(2 * gpu.bytes);
  REQUIRE(other.holds(other.data, 1));
}

CASE(staged_copies, wait_for_a_user_event, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  const Words array = shared_words(gpu.bytes);
  gpu.fill(gpu.data, 1);
  gpu.stall();
  cl_event before = gpu.start_download(array, gpu.data), gate = create(clCreateUserEvent, gpu.context);
  cl_event after = gpu.start_upload(gpu.data, array, {gate});
  wait_for(before);
  REQUIRE(holds(array, 1) && status_of(after) > CL_COMPLETE);
  fill(array, 2);
  REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE(gpu.holds(gpu.data, 2));
}

CASE(staged_copies, are_over_when_their_callback_runs, .modes = one_policy) {
  const Gpu gpu = direct_gpu();
  static const Words array = shared_words(gpu.bytes);
  static int called = 0;
  gpu.fill(gpu.data, 1);
  gpu.stall();
  const auto check = [](cl_event, cl_int status, void*) {
    REQUIRE(status == CL_COMPLETE && holds(array, 1));
    raise_flag(called);
  };
  REQUIRE_CL(clSetEventCallback(gpu.start_download(array, gpu.data), CL_COMPLETE, check, nullptr));
  await_flag(called);
}

CASE(staged_copies, have_the_event_of_the_call, .modes = one_policy) {
  const Gpu gpu = direct_gpu(staged_bytes, CL_QUEUE_PROFILING_ENABLE);
  const Commands commands;
  check_events(gpu, shared_words(gpu.bytes));
  commands.require_staged(3 * gpu.bytes);
}

CASE(pinned_copies, follow_each_other_and_their_wait_lists, .modes = one_policy) {
  const Gpu gpu;
  for (const bool with_lists : {false, true}) {
    const Words block = direct_block(gpu);
    const Counters before = Counters::now();
    relay(with_lists ? out_of_order(gpu) : gpu, block, 12, with_lists);
    REQUIRE_IF_GPUVM(before.since().pinned, >=, 4 * gpu.bytes);
  }
}

// The bytes around the pin take the driver's own way, which may read them as they are enqueued.
CASE(pinned_copies, with_edges_follow_each_other, .modes = one_policy) {
  const Gpu gpu;
  const Words array = edged_words(gpu.bytes);
  for (unsigned step = 0; step < 4; ++step) gpu.round_trip(array);
  const Counters before = Counters::now();
  relay(gpu, array, 12, false);
  REQUIRE_IF_GPUVM(before.since().pinned, >=, gpu.bytes);
}

CASE(pinned_copies, have_the_event_of_the_call, .modes = one_policy) {
  const Gpu gpu(huge_page_bytes, CL_QUEUE_PROFILING_ENABLE);
  const Words block = direct_block(gpu);
  const Counters before = Counters::now();
  check_events(gpu, block);
  REQUIRE_IF_GPUVM(before.since().pinned, ==, 3 * gpu.bytes);
  REQUIRE_THAT(before.since().deferred, ==, 0);
}

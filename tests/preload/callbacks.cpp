// Callbacks that touch deferred arrays, and when they are over.
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <thread>

#include "support/harness/scene.h"

using namespace support;

struct Listener {
  Scene scene;
  int called = 0;

  // The body of every callback below: it reads and writes a deferred array.
  static void hear(void* self) {
    auto& listener = *static_cast<Listener*>(self);
    REQUIRE(holds(listener.scene.words, 1));
    fill(listener.scene.words, 2);
    raise_flag(listener.called);
  }

  void expect_call() const {
    await_flag(called);
    REQUIRE(scene.uploads_as(2));
  }
};

static void listen_to_download() {
  Listener listener;
  const Scene& scene = listener.scene;
  scene.defer(9);
  scene.stall();
  scene.fill(scene.data, 1);
  static cl_event done = scene.start_download(scene.words, scene.data);
  const auto callback = [](cl_event event, cl_int status, void* self) {
    REQUIRE(event == done && status == CL_COMPLETE);
    REQUIRE(info<cl_command_type>(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_READ_BUFFER);
    Listener::hear(self);
  };
  REQUIRE_CL(clSetEventCallback(done, CL_COMPLETE, callback, &listener));
  REQUIRE_CL(clReleaseEvent(done));
  listener.expect_call();
}

CASE(callbacks, of_a_download) { listen_to_download(); }
CASE(callbacks, of_a_download_with_one_driver_thread, .environment = one_thread) { listen_to_download(); }

static void listen_to_kernel(cl_int moment) {
  Listener listener;
  listener.scene.defer(1);
  listener.scene.stall();
  REQUIRE_CL(clSetEventCallback(
      listener.scene.start_stir(listener.scene.data), moment,
      [](cl_event, cl_int, void* self) { Listener::hear(self); }, &listener));
  listener.scene.finish();
  listener.expect_call();
}

CASE(callbacks, of_a_finished_kernel, .environment = one_thread) { listen_to_kernel(CL_COMPLETE); }
CASE(callbacks, of_a_starting_kernel, .environment = one_thread) { listen_to_kernel(CL_RUNNING); }

// PoCL 3 and Intel's runtime finish a callback before they start the next command, and PoCL 7 does not.
static bool runs_callbacks_in_line() {
  const auto version = info<std::array<char, 512>>(clGetPlatformInfo, chosen_platform(), CL_PLATFORM_VERSION);
  const auto name = info<std::array<char, 512>>(clGetPlatformInfo, chosen_platform(), CL_PLATFORM_NAME);
  if (name.data() == std::string_view("Intel(R) OpenCL")) return true;
  const char* pocl = strstr(version.data(), "PoCL ");
  return pocl && atoi(pocl + strlen("PoCL ")) <= 5;
}

CASE(callbacks, are_over_when_the_driver_would_have_finished_them, .environment = one_thread) {
  if (!runs_callbacks_in_line()) skip("this driver goes on without its callbacks");
  Listener listener;
  const Scene& scene = listener.scene;
  scene.defer(1);
  cl_event first = scene.stall();
  scene.fill(scene.data, 3);
  REQUIRE_CL(clSetEventCallback(
      first, CL_COMPLETE, [](cl_event, cl_int, void* self) { Listener::hear(self); }, &listener));
  scene.finish();
  REQUIRE(listener.called);
}

CASE(callbacks, that_compute_for_long_are_over_then_too, .modes = ~mode::auto_gpu, .environment = one_thread) {
  if (!runs_callbacks_in_line()) skip("this driver goes on without its callbacks");
  const Scene scene;
  int called = 0;
  const auto compute = [](cl_event, cl_int, void* flag) {
    for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;) continue;
    raise_flag(*static_cast<int*>(flag));
  };
  cl_event gate = create(clCreateUserEvent, scene.context);
  REQUIRE_CL(clSetEventCallback(scene.start_stir(scene.data, {gate}), CL_COMPLETE, compute, &called));
  scene.fill(scene.data, 3);
  REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  scene.finish();
  REQUIRE(called);
}

constexpr Modes two_modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

// Leaves a deferred download in flight, behind a kernel.
static cl_event start_result(const Scene& scene, Word seed) {
  scene.defer(9);
  scene.stall();
  scene.fill(scene.data, seed);
  return scene.start_download(scene.words, scene.data);
}

template <class Body>
static void call_after(cl_event event, Body body) {
  const auto callback = [](cl_event, cl_int, void* opaque) { (*static_cast<Body*>(opaque))(); };
  REQUIRE_CL(clSetEventCallback(event, CL_COMPLETE, callback, new Body(body)));
}

CASE(callbacks, that_sleep_are_over_when_a_wait_returns, .modes = two_modes, .environment = one_thread) {
  if (!runs_callbacks_in_line()) skip("this driver goes on without its callbacks");
  const Scene scene;
  int called = 0;
  cl_event done = start_result(scene, 1);
  call_after(done, [&] { usleep(150'000), REQUIRE(holds(scene.words, 1)), raise_flag(called); });
  wait_for(done);
  REQUIRE(called);
}

CASE(callbacks, come_before_later_commands, .modes = two_modes, .environment = one_thread) {
  if (!runs_callbacks_in_line()) skip("this driver goes on without its callbacks");
  const Scene scene;
  Word frames = 0;
  for (Word seed = 1; seed <= 4; ++seed) {
    if (seed > 1) scene.fill(scene.data, seed);
    cl_event done = seed > 1 ? scene.start_download(scene.words, scene.data) : start_result(scene, seed);
    call_after(done, [&, seed] { REQUIRE(++frames == seed && holds(scene.words, seed)); });
  }
  scene.finish();
  REQUIRE_THAT(frames, ==, 4);
}

CASE(callbacks, wait_for_the_thread_that_set_them, .modes = two_modes, .environment = one_thread) {
  const Scene scene;
  cl_mem other = scene.buffer(array_bytes);
  const Words input = fill(heap_words(array_bytes), 2);
  int went_on = 0, called = 0;
  call_after(start_result(scene, 1), [&] { await_flag(went_on), raise_flag(called); });
  scene.start_upload(other, input);
  raise_flag(went_on);
  await_flag(called);
  REQUIRE(holds(scene.words, 1) && scene.holds(other, 2));
}

CASE(callbacks, wait_for_one_another, .modes = two_modes, .environment = "POCL_MAX_PTHREAD_COUNT=2") {
  if (!platform_is_pocl() || !runs_callbacks_in_line()) skip("this driver may have one thread for callbacks");
  const Scene scene;
  const Scene other(scene.with_new_queue());
  scene.defer(1);
  int first_began = 0, second_ended = 0, first_ended = 0;
  cl_event first = create(clCreateUserEvent, scene.context), second = create(clCreateUserEvent, scene.context);
  call_after(scene.start_stir(scene.data, {first}),
             [&] { raise_flag(first_began), await_flag(second_ended), raise_flag(first_ended); });
  call_after(other.start_stir(other.data, {second}), [&] { raise_flag(second_ended); });
  REQUIRE_CL(clSetUserEventStatus(first, CL_COMPLETE));
  await_flag(first_began);
  REQUIRE_CL(clSetUserEventStatus(second, CL_COMPLETE));
  await_flag(first_ended);
  scene.finish();
}

CASE(callbacks, raise_signals, .modes = two_modes) {
  static int in_callback, in_its_thread;
  const Scene scene;
  signal(SIGUSR1, [](int) { raise_flag(in_callback); });
  signal(SIGUSR2, [](int) { raise_flag(in_its_thread); });
  call_after(start_result(scene, 1), [] {
    REQUIRE(raise(SIGUSR1) == 0 && in_callback);
    std::thread([] { raise(SIGUSR2); }).join();
  });
  await_flag(in_its_thread);
}

CASE(callbacks, free_an_array_that_moves_often, .modes = two_modes, .environment = one_thread) {
  Scene scene;
  scene.words = {static_cast<Word*>(malloc(array_bytes)), array_words};
  for (Word seed = 1; seed <= 4; ++seed) REQUIRE(holds(scene.defer(seed), seed));
  int called = 0;
  call_after(scene.stall(), [&] { free(scene.words.data()), raise_flag(called); });
  await_flag(called);
}

CASE(callbacks, that_are_over_or_not_yet_due_let_results_be_deferred, .modes = mode::lazy_remap) {
  const Scene scene;
  int destroyed = 0;
  cl_mem doomed = scene.buffer(page_bytes);
  const auto destructor = [](cl_mem, void* flag) { raise_flag(*static_cast<int*>(flag)); };
  REQUIRE_CL(clSetMemObjectDestructorCallback(doomed, destructor, &destroyed));
  REQUIRE_CL(clRetainMemObject(doomed));
  scene.defer(1);
  REQUIRE_MOVES_AT_MOST(0, REQUIRE_CL(clReleaseMemObject(doomed)));
  REQUIRE_CL(clReleaseMemObject(doomed));
  call_after(scene.stall(), [] {});
  await_flag(destroyed);
  for (const Counters before = Counters::now(); !before.since().deferred;)
    scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.words, 1));
}

// As OpenCV has them, on every kernel.
CASE(callbacks, at_each_step_leave_arrays_deferred, .modes = mode::lazy, .environment = one_thread) {
  const Scene scene;
  REQUIRE(holds(scene.defer(1), 1));
  constexpr unsigned steps = 8;
  std::array<int, steps> called{};
  const Counters before = Counters::now();
  for (unsigned step = 0; step < steps; ++step) {
    cl_mem input = scene.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, scene.words.data());
    REQUIRE_CL(clSetMemObjectDestructorCallback(
        input, [](cl_mem, void*) {}, nullptr));
    call_after(scene.start_stir(input), [&, step] {
      if (runs_callbacks_in_line()) REQUIRE_THAT(scene.words[middle], ==, stirred(pattern(middle, 1), step));
      raise_flag(called[step]);
    });
    scene.download(scene.words, input);
    REQUIRE_CL(clReleaseMemObject(input));
  }
  for (const int& flag : called) await_flag(flag);
  REQUIRE_THAT(before.since().deferred, ==, 2 * steps);
  REQUIRE_THAT(before.since().moved(), <, 2 * array_bytes);
  REQUIRE(holds(scene.words, 1, steps));
}

CASE(callbacks, of_a_buffers_end_come_although_a_transfer_named_it, .modes = two_modes) {
  const Scene scene;
  int destroyed = 0;
  const auto destructor = [](cl_mem, void* flag) { raise_flag(*static_cast<int*>(flag)); };
  REQUIRE_CL(clSetMemObjectDestructorCallback(scene.data, destructor, &destroyed));
  scene.fill(scene.data, 1);
  scene.download(scene.words, scene.data, CL_FALSE);
  scene.upload(scene.data, fill(heap_words(array_bytes), 2), CL_FALSE);
  scene.finish();
  scene.release();  // kernels may hold their arguments
  REQUIRE_CL(clReleaseMemObject(scene.data));
  await_flag(destroyed);
  REQUIRE(holds(scene.words, 1));
}

CASE(callbacks, of_a_buffers_end, .environment = one_thread) {
  Listener listener;
  const Scene& scene = listener.scene;
  cl_mem doomed = scene.buffer(array_bytes);
  REQUIRE_CL(clSetMemObjectDestructorCallback(
      doomed, [](cl_mem, void* self) { Listener::hear(self); }, &listener));
  scene.defer(1);
  scene.stall();
  scene.start_upload(doomed, fill(heap_words(array_bytes), 3));
  REQUIRE_CL(clReleaseMemObject(doomed));
  scene.finish();
  listener.expect_call();
}

CASE(callbacks, of_a_build, .environment = one_thread) {
  Listener listener;
  const char* source = "kernel void k(global uint* p) { p[0] = 1; }";
  cl_program program = create(clCreateProgramWithSource, listener.scene.context, 1, &source, nullptr);
  listener.scene.defer(1);
  REQUIRE_CL(clBuildProgram(
      program, 0, nullptr, "", [](cl_program, void* self) { Listener::hear(self); }, &listener));
  listener.expect_call();
}

CASE(callbacks, of_freeing_svm, .modes = mode::plain | mode::auto_gpu, .environment = one_thread) {
  Listener listener;
  void* memory = clSVMAlloc(listener.scene.context, CL_MEM_READ_WRITE, KiB, 0);
  if (!memory) skip("the device has no shared virtual memory");
  listener.scene.defer(1);
  const auto callback = [](cl_command_queue, cl_uint, void**, void* self) { Listener::hear(self); };
  REQUIRE_CL(clEnqueueSVMFree(listener.scene.queue, 1, &memory, callback, &listener, 0, nullptr, nullptr));
  listener.scene.finish();
  listener.expect_call();
}

CASE(callbacks, set_a_user_event, .environment = one_thread) {
  const Scene scene;
  scene.defer(1);
  cl_event gate = create(clCreateUserEvent, scene.context);
  const auto callback = [](cl_event, cl_int, void* event) {
    REQUIRE_CL(clSetUserEventStatus(static_cast<cl_event>(event), CL_COMPLETE));
  };
  REQUIRE_CL(clSetEventCallback(scene.stall(), CL_COMPLETE, callback, gate));
  scene.start_stir(scene.data, {gate});
  scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.words, 1, 1));
}

CASE(callbacks, read_results_while_more_are_made, .environment = one_thread) {
  const Scene scene;
  static struct Job {
    Words words;
    Word seed;
    int checked;
  } jobs[24];
  const auto check = [](cl_event, cl_int, void* argument) {
    Job& job = *static_cast<Job*>(argument);
    REQUIRE(holds(job.words, job.seed));
    raise_flag(job.checked);
  };
  for (Word seed = 0; Job & job : jobs) {
    job = {heap_words(MiB), ++seed, 0};
    scene.fill(scene.data, seed);
    REQUIRE_CL(clSetEventCallback(scene.start_download(job.words, scene.data), CL_COMPLETE, check, &job));
  }
  scene.finish();
  for (const Job& job : jobs) await_flag(job.checked);
  // Only the first is sure to be: a later download passes through if a callback is due just then.
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, 1);
}

// Callbacks that touch deferred arrays, and when they are over.
#include <dlfcn.h>
#include <gpuvm.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "preload/threads.h"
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

// PoCL 3 finishes a callback before it starts the next command, and PoCL 7 does not.
static bool runs_callbacks_in_line() {
  const auto version = info<std::array<char, 512>>(clGetPlatformInfo, chosen_platform(), CL_PLATFORM_VERSION);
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

#define API(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

// The hook draws the fetch out, beyond the patience with a sleeping callback, while nobody waits for a device.
CASE(callbacks, that_sleep_in_a_fault_are_over_then_too, .environment = one_thread) {
  if (!is_preloaded()) skip("it needs gpuvm's faults");
  if (!runs_callbacks_in_line()) skip("this driver goes on without its callbacks");
  static int in_hook, touching, called;
  static Words linked = mapped_words(array_bytes);
  Scene scene;
  cl_mem result = scene.buffer(array_bytes);
  const auto hook = [](void*, const void*, size_t, void*) {
    raise_flag(in_hook);
    await_flag(touching);
    usleep(300'000);
  };
  REQUIRE_THAT(API(gpuvm_init)(1, reinterpret_cast<void**>(&scene.queue), GPUVM_OPENCL), ==, 0);
  REQUIRE_THAT(API(gpuvm_link)(linked.data(), array_bytes, 0, result, GPUVM_ON_HOST), ==, 0);
  REQUIRE_THAT(API(gpuvm_set_post_copy)(linked.data(), hook, nullptr), ==, 0);
  REQUIRE_THAT(API(gpuvm_kernel_begin)(linked.data(), 0, GPUVM_WRITE_ONLY), ==, 0);
  scene.fill(result, 1);
  REQUIRE_THAT(API(gpuvm_kernel_end)(linked.data(), 0), ==, 0);

  const auto touch = [](cl_event, cl_int, void*) {
    raise_flag(touching);
    REQUIRE(holds(linked, 1));
    raise_flag(called);
  };
  on_threads<2>([&](unsigned index) {
    if (index == 0) {
      REQUIRE(holds(linked, 1));
      return;
    }
    await_flag(in_hook);
    cl_event gate = create(clCreateUserEvent, scene.context);
    REQUIRE_CL(clSetEventCallback(scene.start_stir(scene.data, {gate}), CL_COMPLETE, touch, nullptr));
    scene.fill(scene.data, 3);
    REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
    scene.finish();
    REQUIRE(called);
  });
  REQUIRE_THAT(Counters::now().downloaded, ==, array_bytes);
  REQUIRE_THAT(Counters::now().faults, >=, 1);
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

CASE(callbacks, of_freeing_svm, .environment = one_thread) {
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

// The main thread is inside gpuvm most of the time while these run.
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
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 24);
}

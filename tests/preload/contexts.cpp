// Several contexts and devices, the end of a context, and the device budget.
#include <unistd.h>

#include <cstdlib>

#include "support/harness/scene.h"

using namespace support;

constexpr const char* two_devices = "POCL_DEVICES=pthread pthread";

static std::span<const cl_device_id> two_device_ids() {
  if (platform_devices().size() < 2) skip("the platform has only one device");
  return platform_devices().first(2);
}

static void alternate(const Scene& first, const Scene& second, cl_bool blocking) {
  const Words words = first.defer(1);
  for (unsigned step = 0; step < 6; ++step) {
    const Scene& scene = step % 2 ? first : second;
    scene.upload(scene.data, words, blocking);
    scene.stir(scene.data);
    scene.download(words, scene.data, blocking);
    scene.finish();
    if (step == 3) REQUIRE(words[middle] == stirred(pattern(middle, 1), 4));
  }
  REQUIRE_IF_LAZY(Counters::now().downloads_avoided, >=, array_bytes / 2);
  REQUIRE(holds(words, 1, 6));
}

CASE(contexts, array_alternates_between_two) { alternate(Scene(), Scene(), CL_TRUE); }
CASE(contexts, array_alternates_without_blocking) { alternate(Scene(), Scene(), CL_FALSE); }

CASE(contexts, array_alternates_between_devices_of_one, .environment = two_devices) {
  const auto ids = two_device_ids();
  cl_context context = create(clCreateContext, nullptr, 2, ids.data(), nullptr, nullptr);
  alternate(Scene(Device::open(context, ids[0])), Scene(Device::open(context, ids[1])), CL_FALSE);
}

CASE(contexts, array_alternates_between_devices_of_two, .environment = two_devices) {
  cl_device_id second = two_device_ids()[1];
  alternate(Scene(),
            Scene(Device::open(create(clCreateContext, nullptr, 1, &second, nullptr, nullptr), second)),
            CL_TRUE);
}

CASE(contexts, made_from_a_type) {
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(chosen_platform()), 0};
  cl_context context = create(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, nullptr, nullptr);
  Scene scene(Device::open(context, platform_devices().front()));
  scene.queue = create(clCreateCommandQueueWithProperties, context, scene.id, nullptr);
  scene.data = create(clCreateBufferWithProperties, context, nullptr, CL_MEM_COPY_HOST_PTR, array_bytes,
                      scene.defer(1).data());
  REQUIRE(scene.holds(scene.data, 1) && holds(scene.defer(2), 2));
}

CASE(contexts, host_write_reaches_both) {
  const Scene first;
  Scene second;
  second.words = first.share(1);
  REQUIRE(second.uploads_as(1));
  fill(first.words, 2);
  REQUIRE(first.uploads_as(2) && second.uploads_as(2));
}

CASE(contexts, download_in_one_voids_the_copy_in_the_other) {
  const Scene first;
  Scene second;
  second.words = first.share(1);
  second.defer(2);
  REQUIRE(first.uploads_as(2));
}

CASE(contexts, results_outlive_them_and_handles_return) {
  Words results[4];
  for (Word seed = 0; seed < 4; ++seed) {
    const Scene scene;
    results[seed] = scene.defer(seed);
    REQUIRE_CL(clReleaseMemObject(scene.data));
    scene.release();
  }
  for (Word seed = 0; seed < 4; ++seed) REQUIRE(holds(results[seed], seed));
}

CASE(contexts, work_goes_on_after_the_handle_is_released) {
  const Scene scene;
  scene.defer(1);
  REQUIRE_CL(clReleaseContext(scene.context));
  scene.upload(scene.data, scene.words);
  scene.stir(scene.data);
  scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.words, 1, 1));
}

static void destructor_runs(bool buffer_goes_last) {
  static const Scene scene;
  static int destroyed;
  const auto on_destruction = [](cl_context, void*) {
    REQUIRE(holds(scene.words, 1));
    raise_flag(destroyed);
  };
  REQUIRE_CL(clSetContextDestructorCallback(scene.context, on_destruction, nullptr));
  scene.defer(1);
  if (buffer_goes_last) scene.release();
  REQUIRE_CL(clReleaseMemObject(scene.data));
  if (!buffer_goes_last) scene.release();
  await_flag(destroyed);
}

CASE(contexts, destructor_callback_runs) { destructor_runs(false); }
CASE(contexts, destructor_callback_runs_when_a_buffer_goes_last) { destructor_runs(true); }

constexpr const char* room_for_two = "GPUVM_DEVICE_BUDGET=10M";

CASE(budget, evicted_results_reach_the_host, .environment = room_for_two) {
  const Device device = Device::open();
  Words results[6];
  for (Word seed = 0; seed < 6; ++seed) results[seed] = device.produce(heap_words(array_bytes), seed);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 6);
  REQUIRE_IF_LAZY(Counters::now().evictions, >=, 4);
  for (Word seed = 0; seed < 6; ++seed) REQUIRE(holds(results[seed], seed));
}

CASE(budget, least_recently_used_goes_first, .environment = room_for_two) {
  const Scene scene;
  scene.defer(1);
  for (Word seed = 2; seed < 6; ++seed) {
    scene.produce(heap_words(array_bytes), seed);
    REQUIRE_MOVES_AT_MOST(edge_bytes, REQUIRE(scene.uploads_as(1)));
  }
  REQUIRE_IF_LAZY(Counters::now().evictions, >=, 3);
}

CASE(budget, eviction_waits_for_commands_in_flight, .environment = room_for_two) {
  const Scene scene;
  Words arrays[4];
  for (Word seed = 0; seed < 4; ++seed) arrays[seed] = fill(heap_words(array_bytes), seed);
  scene.stall();
  for (unsigned step = 0; step < 12; ++step) {
    scene.upload(scene.data, arrays[step % 4], CL_FALSE);
    scene.stir(scene.data);
    scene.download(arrays[step % 4], scene.data, CL_FALSE);
  }
  scene.finish();
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, 4);
  for (Word seed = 0; seed < 4; ++seed) REQUIRE(holds(arrays[seed], seed, 3));
}

CASE(budget, freed_arrays_make_room, .environment = room_for_two) {
  Scene scene;
  for (Word seed = 0; seed < 10; ++seed) {
    free(scene.defer(seed).data());
    scene.words = heap_words(array_bytes);
  }
  REQUIRE_IF_LAZY(Counters::now().moved(), <=, 10 * edge_bytes);
}

CASE(budget, larger_arrays_pass_through, .modes = ~mode::auto_gpu, .environment = "GPUVM_DEVICE_BUDGET=1M",
     .says = "no room on the device") {
  const Device device = Device::open();
  const Words words = device.produce(heap_words(array_bytes), 1);
  REQUIRE_IF_LAZY(Counters::now().downloaded, ==, array_bytes);
  REQUIRE(holds(words, 1));
}

// A result of a sub-device, whose buffer and queue are released.
struct SubDeviceResult {
  explicit SubDeviceResult(Word its_value) : value(its_value) {
    cl_command_queue queue = create(clCreateCommandQueue, context, part, 0);
    cl_mem buffer = create(clCreateBuffer, context, 0, array_bytes, nullptr);
    REQUIRE_CL(clEnqueueFillBuffer(queue, buffer, &value, sizeof value, 0, array_bytes, 0, nullptr, nullptr));
    REQUIRE_MOVES_AT_MOST(edge_bytes, REQUIRE_CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, array_bytes,
                                                                     words.data(), 0, nullptr, nullptr)));
    REQUIRE_CL(clFinish(queue));
    REQUIRE_CL(clReleaseMemObject(buffer));
    // PoCL uses the device to free a finished command, which holds the queue until then. gpuvm may hold it too.
    while (!is_preloaded() && info<cl_uint>(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT) != 1)
      usleep(1000);
    REQUIRE_CL(clReleaseCommandQueue(queue));
  }

  const Word value;
  const Words words = heap_words(array_bytes);
  cl_device_id part = new_sub_device();
  cl_context context = create(clCreateContext, nullptr, 1, &part, nullptr, nullptr);
};

constexpr const char* spoil_freed_memory = "MALLOC_PERTURB_=165";

CASE(contexts, outlive_their_sub_device, .environment = spoil_freed_memory) {
  const SubDeviceResult result(7);
  REQUIRE_CL(clReleaseDevice(result.part));
  REQUIRE(result.words[middle] == result.value);
  REQUIRE_CL(clReleaseContext(result.context));
}

// The end of a context fetches its results, and PoCL frees those commands a little later.
CASE(contexts, end_together_with_their_sub_device, .environment = spoil_freed_memory) {
  for (Word round = 0; round < 20; ++round) {
    const SubDeviceResult result(round);
    if (round % 2) REQUIRE_CL(clReleaseDevice(result.part));
    REQUIRE_CL(clReleaseContext(result.context));
    if (round % 2 == 0) REQUIRE_CL(clReleaseDevice(result.part));
    REQUIRE(result.words[middle] == result.value);
  }
}

// Without a deferral too, gpuvm puts markers into the program's queues. When PoCL frees them cannot be seen.
CASE(contexts, leave_their_sub_device_held_on_pocl, .modes = ~mode::auto_gpu) {
  if (!platform_is_pocl()) skip("other drivers keep the device of a queue alive");
  cl_device_id part = new_sub_device();
  const auto references = [&] { return info<cl_uint>(clGetDeviceInfo, part, CL_DEVICE_REFERENCE_COUNT); };
  cl_context context = create(clCreateContext, nullptr, 1, &part, nullptr, nullptr);
  REQUIRE_CL(clReleaseCommandQueue(create(clCreateCommandQueue, context, part, 0)));
  REQUIRE_CL(clReleaseContext(context));
  REQUIRE_IF_LAZY(references(), >, 1);
}

// Memory that the driver owns or keeps using, and every other way of handing it a pointer.
#include <cstring>
#include <thread>

#include "support/harness/scene.h"

using namespace support;

static Words map_all(const Scene& scene, cl_mem buffer) {
  void* view = create(clEnqueueMapBuffer, scene.queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                      array_bytes, 0, nullptr, nullptr);
  return {static_cast<Word*>(view), array_words};
}

static void unmap(const Scene& scene, cl_mem buffer, Words view) {
  REQUIRE_CL(clEnqueueUnmapMemObject(scene.queue, buffer, view.data(), 0, nullptr, nullptr));
}

CASE(sub_buffers, transfers_are_deferred_at_their_offset) {
  const Scene scene;
  const Words words = heap_words(MiB);
  scene.fill(scene.data, 1);
  REQUIRE_MOVES_AT_MOST(2 * edge_bytes, scene.download(words, scene.sub_buffer(MiB, MiB)),
                        scene.upload(scene.sub_buffer(0, MiB), words));
  scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.words.first(words.size()), 1, 0, words.size()) && holds(words, 1, 0, words.size()));
}

static void download_into_mapping(cl_mem_flags flags) {
  const Scene scene;
  cl_mem staging =
      scene.buffer(array_bytes, flags, flags & CL_MEM_USE_HOST_PTR ? scene.defer(9).data() : nullptr);
  for (Word seed = 1; seed < 4; ++seed) {
    const Words view = scene.produce(map_all(scene, staging), seed);
    scene.upload(scene.data, view);
    unmap(scene, staging, view);
    scene.stir(staging);
    const Words again = map_all(scene, staging);
    REQUIRE(scene.holds(scene.data, seed));
    scene.upload(scene.data, again);
    REQUIRE(scene.holds(scene.data, seed, 1));
    unmap(scene, staging, again);
  }
  REQUIRE(holds(Scene(static_cast<const Device&>(scene)).defer(5), 5));
}

CASE(mappings, of_a_plain_buffer, .environment = one_thread) { download_into_mapping(CL_MEM_READ_WRITE); }
CASE(mappings, of_a_pinned_buffer, .environment = one_thread) { download_into_mapping(CL_MEM_ALLOC_HOST_PTR); }
CASE(mappings, of_a_wrapped_array, .environment = one_thread) { download_into_mapping(CL_MEM_USE_HOST_PTR); }

CASE(host_pointers, deferred_result_is_settled_first, .environment = one_thread) {
  const Scene scene;
  cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.defer(1).data());
  scene.stir(wrapper);
  REQUIRE(scene.holds(wrapper, 1, 1));
}

CASE(host_pointers, download_into_the_array_itself, .environment = one_thread) {
  const Scene scene;
  cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.share(1).data());
  for (unsigned step = 1; step < 4; ++step) {
    scene.stir(wrapper);
    scene.download(scene.words, wrapper);
    REQUIRE(scene.uploads_as(1, step));
  }
}

CASE(host_pointers, stay_open_while_a_released_wrapper_is_in_use, .environment = one_thread) {
  const Scene scene;
  cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.defer(1).data());
  cl_mem copy = scene.buffer(array_bytes);
  scene.stall();
  REQUIRE_CL(clEnqueueCopyBuffer(scene.queue, wrapper, copy, 0, 0, array_bytes, 0, nullptr, nullptr));
  REQUIRE_CL(clReleaseMemObject(wrapper));
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.holds(copy, 1) && scene.holds(scene.data, 1));
}

CASE(host_pointers, are_deferred_again_once_the_last_wrapper_is_gone) {
  const Scene scene;
  cl_mem first = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.defer(1).data());
  cl_mem second = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.words.data());
  REQUIRE_CL(clReleaseMemObject(first));
  REQUIRE(scene.uploads_as(1));
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 1);
  REQUIRE_CL(clReleaseMemObject(second));
  // A driver may destroy it on a thread of its own.
  while (under_lazy_policy() && Counters::now().deferred == 1) scene.download(scene.words, scene.data);
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(host_pointers, are_deferred_again_once_the_wrapper_is_released_while_mapped) {
  const Scene scene;
  cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.defer(1).data());
  scene.stir(wrapper);
  map_all(scene, wrapper);
  REQUIRE_CL(clReleaseMemObject(wrapper));
  REQUIRE(holds(scene.words, 1, 1) && holds(scene.defer(2), 2));
}

CASE(host_pointers, are_settled_when_a_wrapper_that_was_still_held_is_unmapped, .environment = one_thread) {
  const Scene scene;
  cl_mem wrapper = scene.buffer(array_bytes, CL_MEM_USE_HOST_PTR, scene.words.data());
  REQUIRE_CL(clRetainMemObject(wrapper));
  const Words view = map_all(scene, wrapper);
  REQUIRE_CL(clReleaseMemObject(wrapper));
  unmap(scene, wrapper, scene.produce(view, 1));
  scene.stir(wrapper);
  REQUIRE(scene.holds(wrapper, 1, 1));
}

// On a processor, any use of SVM ends deferral.
constexpr Modes svm_modes = mode::plain | mode::auto_gpu;

static Words svm_words(const Scene& scene) {
  cl_device_svm_capabilities capabilities = 0;
  clGetDeviceInfo(scene.id, CL_DEVICE_SVM_CAPABILITIES, sizeof capabilities, &capabilities, nullptr);
  if (!capabilities) skip("the device has no shared virtual memory");
  void* memory = clSVMAlloc(scene.context, CL_MEM_READ_WRITE, array_bytes, 0);
  REQUIRE(memory);
  return {static_cast<Word*>(memory), array_words};
}

static void stir_svm(const Scene& scene, Words svm) {
  REQUIRE_CL(clSetKernelArgSVMPointer(scene.stir_kernel, 0, svm.data()));
  scene.launch(scene.stir_kernel, scene.data);
}

CASE(svm, copies_meet_deferred_arrays, .modes = svm_modes, .environment = one_thread) {
  const Scene scene;
  const Words svm = svm_words(scene);
  REQUIRE_CL(clEnqueueSVMMemcpy(scene.queue, CL_TRUE, svm.data(), scene.defer(1).data(), array_bytes, 0,
                                nullptr, nullptr));
  stir_svm(scene, svm);
  scene.defer(2);
  scene.stall();
  REQUIRE_CL(clEnqueueSVMMemcpy(scene.queue, CL_FALSE, scene.words.data(), svm.data(), array_bytes, 0, nullptr,
                                nullptr));
  REQUIRE(scene.uploads_as(1, 1) && holds(scene.words, 1, 1));
}

CASE(svm, is_the_target_of_a_download, .modes = svm_modes, .environment = one_thread) {
  const Scene scene;
  const Words svm = svm_words(scene);
  const auto map = [&] {
    REQUIRE_CL(clEnqueueSVMMap(scene.queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, svm.data(), array_bytes, 0,
                               nullptr, nullptr));
  };
  map();
  scene.produce(svm, 1);
  REQUIRE_CL(clEnqueueSVMUnmap(scene.queue, svm.data(), 0, nullptr, nullptr));
  stir_svm(scene, svm);
  map();
  scene.upload(scene.data, svm);
  REQUIRE(scene.holds(scene.data, 1, 1) && holds(scene.defer(2), 2));
}

static void require_native_kernels(const Scene& scene) {
  if (!(info<cl_device_exec_capabilities>(clGetDeviceInfo, scene.id, CL_DEVICE_EXECUTION_CAPABILITIES) &
        CL_EXEC_NATIVE_KERNEL))
    skip("the device runs no native kernels");
}

static void stir_natively(const Scene& scene) {
  Words words = scene.words;
  const auto stir = [](void* argument) {
    for (Word& word : *static_cast<Words*>(argument)) word = stirred(word);
  };
  REQUIRE_CL(clEnqueueNativeKernel(scene.queue, stir, &words, sizeof(Words), 0, nullptr, nullptr, 0, nullptr,
                                   nullptr));
}

CASE(native_kernels, touch_a_deferred_array, .environment = one_thread) {
  const Scene scene;
  require_native_kernels(scene);
  scene.defer(1);
  stir_natively(scene);
  scene.finish();
  REQUIRE(scene.uploads_as(1, 1) && holds(scene.defer(2), 2));
}

CASE(native_kernels, run_between_transfers_in_flight, .environment = one_thread) {
  const Scene scene;
  require_native_kernels(scene);
  scene.defer(1);
  scene.stall();
  for (int step = 0; step < 3; ++step) {
    scene.download(scene.words, scene.data, CL_FALSE);
    stir_natively(scene);
    scene.upload(scene.data, scene.words, CL_FALSE);
  }
  REQUIRE(scene.holds(scene.data, 1, 3));
}

CASE(native_kernels, start_threads_that_are_the_programs) {
  static Scene scene;
  require_native_kernels(scene);
  const auto allocate = [](void*) { std::thread([] { scene.words = heap_words(array_bytes); }).join(); };
  REQUIRE_CL(
      clEnqueueNativeKernel(scene.queue, allocate, nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
  scene.finish();
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(arguments, kernel_argument_and_fill_pattern_lie_in_a_deferred_array) {
  const Scene scene;
  const Word value = pattern(middle, 1);
  cl_mem target = scene.buffer(array_bytes);
  set_arguments(scene.fill_kernel, target, scene.defer(1)[middle]);
  scene.launch(scene.fill_kernel, target);
  REQUIRE(scene.holds(target, value));
  REQUIRE_CL(clEnqueueFillBuffer(scene.queue, target, &scene.defer(1)[middle], sizeof(Word), 0, array_bytes, 0,
                                 nullptr, nullptr));
  scene.download(scene.words, target);
  for (const Word word : scene.words) REQUIRE(word == value);
}

// Sends the bytes to the device and back, so that they lie in the middle of a deferred array.
static void* defer_bytes(const Scene& scene, const void* bytes, size_t size) {
  memcpy(&scene.words[middle], bytes, size);
  scene.upload(scene.data, scene.words);
  const Words copy = heap_words(array_bytes);
  REQUIRE_MOVES_AT_MOST(edge_bytes, scene.download(copy, scene.data));
  return &copy[middle];
}

CASE(arguments, program_source_and_options_lie_in_deferred_arrays) {
  const Scene scene;
  constexpr char text[] = "kernel void NAME(global uint* p) { p[0] = 1; }", options[] = "-DNAME=found",
                 name[] = "found";
  const auto* source = static_cast<const char*>(defer_bytes(scene, text, sizeof text));
  cl_program program = create(clCreateProgramWithSource, scene.context, 1, &source, nullptr);
  REQUIRE_CL(clBuildProgram(program, 0, nullptr,
                            static_cast<char*>(defer_bytes(scene, options, sizeof options)), nullptr, nullptr));
  REQUIRE(create(clCreateKernel, program, static_cast<char*>(defer_bytes(scene, name, sizeof name))));
}

CASE(arguments, wait_list_and_event_lie_in_deferred_arrays) {
  const Scene scene;
  cl_event before = scene.stall();
  auto* list = static_cast<cl_event*>(defer_bytes(scene, &before, sizeof before));
  auto* done = static_cast<cl_event*>(defer_bytes(scene, &before, sizeof before));
  scene.fill(scene.data, 1);
  REQUIRE_CL(clEnqueueReadBuffer(scene.queue, scene.data, CL_FALSE, 0, array_bytes, scene.words.data(), 1, list,
                                 done));
  REQUIRE(*done != before);
  wait_for(*done);
  REQUIRE(holds(scene.words, 1));
}

CASE(arguments, answers_land_in_a_deferred_array) {
  Scene scene;
  scene.words = mapped_words(array_bytes);
  REQUIRE_CL(clGetMemObjectInfo(scene.data, CL_MEM_SIZE, sizeof(size_t), &scene.defer(1)[middle], nullptr));
  const char* source = "kernel void stir_words() {}";
  cl_program program = create(clCreateProgramWithSource, scene.context, 1, &source, nullptr);
  REQUIRE_CL(clGetProgramInfo(program, CL_PROGRAM_SOURCE, MiB, &scene.words[middle / 2], nullptr));
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.words[middle] == array_bytes &&
          strstr(reinterpret_cast<char*>(&scene.words[middle / 2]), "stir_words"));
  REQUIRE(scene.equals(scene.data, scene.words));
}

CASE(arguments, program_binary_passes_through_deferred_arrays) {
  const Scene scene;
  const auto size = info<size_t>(clGetProgramInfo, scene.program, CL_PROGRAM_BINARY_SIZES);
  REQUIRE_THAT(size, <, array_bytes / 2);
  void* binary = &scene.defer(1)[middle / 2];
  REQUIRE_CL(clGetProgramInfo(scene.program, CL_PROGRAM_BINARIES, sizeof binary, &binary, nullptr));
  const void* copy = memcpy(heap_words(array_bytes).data(), binary, size);
  const auto* deferred = static_cast<const unsigned char*>(defer_bytes(scene, copy, size));
  cl_program program =
      create(clCreateProgramWithBinary, scene.context, 1, &scene.id, &size, &deferred, nullptr);
  REQUIRE_CL(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
  REQUIRE(create(clCreateKernel, program, "stir_words"));
}

// Only the origin's first number lies outside the array.
CASE(small_arguments, that_run_into_an_array_are_settled) {
  Scene scene;
  scene.words = mapped_words(array_bytes + page_bytes).subspan(words_in(page_bytes));
  const Word zero = 0;
  REQUIRE_CL(
      clEnqueueFillBuffer(scene.queue, scene.data, &zero, sizeof zero, 0, array_bytes, 0, nullptr, nullptr));
  scene.download(fill(scene.words, 1), scene.data);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 1);
  cl_mem target = scene.buffer(page_bytes);
  scene.fill(target, 2);
  const size_t* origin = reinterpret_cast<const size_t*>(scene.words.data()) - 1;
  constexpr size_t start[3] = {}, region[3] = {page_bytes, 1, 1};
  REQUIRE_CL(clEnqueueCopyBufferRect(scene.queue, scene.data, target, origin, start, region, 0, 0, 0, 0, 0,
                                     nullptr, nullptr));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  REQUIRE(scene.equals(target, mapped_words(page_bytes)));
}

// The OpenCL hooks in a program that only links gpuvm. A fault would mean that the driver met a protected page.
#include <gpuvm.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "mock_gpu/discrete.h"
#include "support/harness/scene.h"

// After the harness has chosen the version of OpenCL.
#include <CL/cl_icd.h>

using namespace support;

namespace {

const Suite suite(mode::linked);

constexpr size_t origin[3] = {};
constexpr cl_image_format four_bytes{CL_RGBA, CL_UNSIGNED_INT8};

// The array is linked to `data`, and has more memory before and behind it.
struct Linked : Scene {
  explicit Linked(const Device& device = Device::open(), int flags = 0) : Scene(device) {
    words = support::fill(mapped_words(array_bytes + 2 * MiB), 9).subspan(words_in(MiB), array_words);
    REQUIRE_THAT(gpuvm_init(1, reinterpret_cast<void**>(&queue), GPUVM_OPENCL | flags), ==, 0);
    REQUIRE_THAT(gpuvm_link(words.data(), array_bytes, 0, data, GPUVM_ON_HOST), ==, 0);
  }

  template <class Kernel>
  void use(int usage, Kernel kernel) const {
    REQUIRE_THAT(gpuvm_kernel_begin(words.data(), 0, usage), ==, 0);
    kernel();
    REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, 0);
  }

  void leave_on_device(Word seed) const {
    const Counters before = Counters::now();
    use(GPUVM_WRITE_ONLY, [&] { fill(data, seed); });
    REQUIRE_THAT(before.since().downloaded, ==, 0);
  }

  void pin() const {
    for (Word seed = 1; seed <= 5; ++seed) {
      support::fill(words, seed);
      use(GPUVM_READ_WRITE, [&] { stir(data); });
      REQUIRE(support::holds(words, seed, 1));
    }
    REQUIRE_THAT(Counters::now().pinned, >, 0);
  }
};

void require_fetched_without_a_fault() {
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  REQUIRE_THAT(Counters::now().downloaded, ==, array_bytes);
}

void* new_svm(const Linked& linked) {
  void* memory = clSVMAlloc(linked.context, CL_MEM_READ_WRITE, array_bytes, 0);
  if (!memory) skip("the device has no shared virtual memory");
  return memory;
}

void copy_svm(const Linked& linked, void* to, const void* from, cl_bool blocking = CL_TRUE) {
  REQUIRE_CL(clEnqueueSVMMemcpy(linked.queue, blocking, to, from, array_bytes, 0, nullptr, nullptr));
}

template <class Create>
void new_image_gets_the_result(Create create_image) {
  constexpr size_t width = 1024, region[3] = {width, array_words / width, 1};
  const Linked linked;
  linked.leave_on_device(1);
  cl_mem image = create_image(linked, region[0], region[1]);
  require_fetched_without_a_fault();
  const Words pixels = heap_words(array_bytes);
  REQUIRE_CL(clEnqueueReadImage(linked.queue, image, CL_TRUE, origin, region, 0, 0, pixels.data(), 0, nullptr,
                                nullptr));
  REQUIRE(holds(pixels, 1));
}

constexpr size_t strip_pitch = 1 * KiB, strip_rows = 40;

// Its first rows lie in the array, and the others behind it.
Word* strip_at_the_end(const Linked& linked) { return &linked.words[array_words - words_in(2 * page_bytes)]; }

void require_rows(ConstWords packed, const Word* strip) {
  for (size_t row = 0; row < strip_rows; ++row) REQUIRE(packed[row] == strip[words_in(row * strip_pitch)]);
}

}  // namespace

CASE(linked_array, is_the_source_of_an_svm_copy, .environment = one_thread) {
  const Linked linked;
  void* shared = new_svm(linked);
  linked.leave_on_device(1);
  copy_svm(linked, shared, linked.words.data());
  require_fetched_without_a_fault();
  const Words copy = heap_words(array_bytes);
  copy_svm(linked, copy.data(), shared);
  REQUIRE(holds(copy, 1));
}

CASE(linked_array, is_the_target_of_an_unfinished_svm_copy, .environment = one_thread) {
  const Linked linked;
  void* shared = new_svm(linked);
  copy_svm(linked, shared, fill(heap_words(array_bytes), 2).data());
  linked.leave_on_device(1);
  REQUIRE_THAT(gpuvm_settle(linked.words.data(), array_bytes, GPUVM_READ_ONLY), ==, 0);
  linked.stall();
  copy_svm(linked, linked.words.data(), shared, CL_FALSE);
  linked.use(GPUVM_READ_ONLY, [&] { REQUIRE(linked.holds(linked.data, 2)); });
  require_fetched_without_a_fault();
}

CASE(linked_array, fills_a_buffer_with_properties) {
  const Linked linked;
  linked.leave_on_device(1);
  cl_mem copy = create(clCreateBufferWithProperties, linked.context, nullptr, CL_MEM_COPY_HOST_PTR, array_bytes,
                       linked.words.data());
  require_fetched_without_a_fault();
  REQUIRE(linked.holds(copy, 1));
}

CASE(linked_array, fills_an_image) {
  new_image_gets_the_result([](const Linked& linked, size_t width, size_t height) {
    const cl_image_desc shape{CL_MEM_OBJECT_IMAGE2D, width, height, 1, 0, 0, 0, 0, 0, {}};
    return create(clCreateImage, linked.context, CL_MEM_COPY_HOST_PTR, &four_bytes, &shape,
                  linked.words.data());
  });
}

CASE(linked_array, fills_an_image_of_opencl_1_1) {
  new_image_gets_the_result([](const Linked& linked, size_t width, size_t height) {
    return create(clCreateImage2D, linked.context, CL_MEM_COPY_HOST_PTR, &four_bytes, width, height, 0,
                  linked.words.data());
  });
}

CASE(linked_array, stays_on_the_device_for_a_native_kernel) {
  const Linked linked;
  if (!(info<cl_ulong>(clGetDeviceInfo, linked.id, CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL))
    skip("the device runs no native kernels");
  linked.leave_on_device(1);
  REQUIRE_CL(clEnqueueNativeKernel(
      linked.queue, [](void*) {}, nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr));
  linked.finish();
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(linked.words, 1));
}

CASE(linked_array, gives_a_host_pointer_object_only_the_bytes_that_it_names) {
  const Linked linked;
  linked.leave_on_device(1);
  const Words part = linked.words.last(words_in(page_bytes));
  cl_mem object = linked.buffer(page_bytes, CL_MEM_USE_HOST_PTR, part.data());
  REQUIRE_THAT(Counters::now().downloaded, <=, 64 * KiB);
  REQUIRE(linked.equals(object, part));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  REQUIRE(holds(linked.words, 1));
}

// The hooks cannot know of the event, which is older than they are.
CASE(handlers, run_during_a_call_that_waits_for_them) {
  static int has_rung = 0;
  const Device device = Device::open();
  cl_event gate = create(clCreateUserEvent, device.context);
  const Linked linked(device);
  signal(SIGUSR1, [](int) { raise_flag(has_rung); });
  std::thread opener([gate, waiter = pthread_self()] {
    usleep(100'000);
    pthread_kill(waiter, SIGUSR1);
    await_flag(has_rung);
    REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  });
  Word word = 0;
  REQUIRE_CL(clEnqueueReadBuffer(linked.queue, linked.data, CL_TRUE, 0, sizeof word, &word, 1, &gate, nullptr));
  opener.join();
}

CASE(handlers, run_in_a_thread_that_a_callback_starts) {
  static int has_rung = 0;
  const Linked linked;
  signal(SIGUSR1, [](int) { raise_flag(has_rung); });
  cl_event finished = linked.stall();
  wait_for(finished);
  const auto start_thread = [](cl_event, cl_int, void*) { std::thread([] { raise(SIGUSR1); }).detach(); };
  REQUIRE_CL(clSetEventCallback(finished, CL_COMPLETE, start_thread, nullptr));
  await_flag(has_rung);
}

CASE(linked_array, stays_on_the_device_beside_small_arguments) {
  const Linked linked;
  linked.leave_on_device(1);
  size_t* items = reinterpret_cast<size_t*>(linked.words.data()) - 1;
  *items = array_words;
  cl_mem other = linked.buffer(array_bytes);
  set_arguments(linked.stir_kernel, other);
  REQUIRE_CL(clEnqueueNDRangeKernel(linked.queue, linked.stir_kernel, 1, nullptr, items, nullptr, 0, nullptr,
                                    nullptr));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
  REQUIRE(holds(linked.words, 1));
}

// A collector that stopped the thread there, with the event's lock held, would hold up a fetch.
CASE(collector, is_blocked_while_a_hook_keeps_an_event) {
  static cl_int (*retain)(cl_event) = nullptr;
  static std::atomic<unsigned> blocked = 0, unblocked = 0;
  const Device device = Device::open();
  cl_icd_dispatch* table = *reinterpret_cast<cl_icd_dispatch**>(device.queue);
  char* entry = reinterpret_cast<char*>(&table->clRetainEvent);
  REQUIRE(mprotect(entry - reinterpret_cast<uintptr_t>(entry) % page_bytes, page_bytes,
                   PROT_READ | PROT_WRITE) == 0);
  retain = std::exchange(table->clRetainEvent, [](cl_event event) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    ++(sigismember(&mask, SIGPWR) ? blocked : unblocked);
    return retain(event);
  });
  const Linked linked(device, GPUVM_WRITER_SIG_BLOCK);
  wait_for(linked.start_upload(linked.buffer(array_bytes), linked.words));
  REQUIRE_THAT(blocked.load(), >, 0);
  REQUIRE_THAT(unblocked.load(), ==, 0);
}

CASE(other_memory, is_neither_deferred_nor_counted) {
  setenv("GPUVM_POLICY", "lazy", 1);
  const Linked linked;
  REQUIRE(holds(linked.produce(heap_words(array_bytes), 3), 3));
  REQUIRE_THAT(Counters::now().deferred + Counters::now().moved(), ==, 0);
}

CASE(pinned_array, has_a_rectangle_reach_out_of_it) {
  const Linked linked(mock_gpu::open_discrete());
  linked.pin();
  constexpr size_t region[3] = {sizeof(Word), strip_rows, 1};
  Word rows[strip_rows];
  cl_mem packed = linked.buffer(sizeof rows);
  REQUIRE_CL(clEnqueueWriteBufferRect(linked.queue, packed, CL_TRUE, origin, origin, region, 0, 0, strip_pitch,
                                      0, strip_at_the_end(linked), 0, nullptr, nullptr));
  linked.download(rows, packed);
  require_rows(rows, strip_at_the_end(linked));
}

CASE(pinned_array, has_a_new_image_reach_out_of_it) {
  const Linked linked(mock_gpu::open_discrete());
  linked.pin();
  constexpr size_t region[3] = {1, strip_rows, 1};
  const cl_image_desc shape{CL_MEM_OBJECT_IMAGE2D, 1, strip_rows, 1, 0, strip_pitch, 0, 0, 0, {}};
  cl_mem image = create(clCreateImage, linked.context, CL_MEM_COPY_HOST_PTR, &four_bytes, &shape,
                        strip_at_the_end(linked));
  Word rows[strip_rows];
  REQUIRE_CL(clEnqueueReadImage(linked.queue, image, CL_TRUE, origin, region, 0, 0, rows, 0, nullptr, nullptr));
  require_rows(rows, strip_at_the_end(linked));
}

CASE(linked_images, need_no_offset_into_a_buffer) {
  mock_gpu::choose();
  mock_gpu::controls().ignores_image_offsets = true;
  const Scene scene;
  cl_command_queue queues[] = {scene.queue, scene.with_new_queue().queue};
  cl_mem image = create(clCreateImage2D, scene.context, 0, &four_bytes, 1024, array_words / 1024, 0, nullptr);
  Word* const host = fill(scene.words, 1).data();
  REQUIRE_THAT(gpuvm_init(2, reinterpret_cast<void**>(queues), GPUVM_OPENCL), ==, 0);
  REQUIRE_THAT(gpuvm_link(host, array_bytes, 0, scene.data, GPUVM_ON_HOST), ==, 0);
  REQUIRE_THAT(gpuvm_link_image(host, array_bytes, 0, 0, 1, image, GPUVM_ON_HOST), ==, 0);
  for (const unsigned number : {0, 1, 0}) {
    REQUIRE_THAT(gpuvm_kernel_begin(host, number, GPUVM_READ_WRITE), ==, 0);
    if (number == 0) scene.stir(scene.data);
    REQUIRE_THAT(gpuvm_kernel_end(host, number), ==, 0);
  }
  REQUIRE_THAT(Counters::now().device_copied, >, array_bytes);
  REQUIRE(holds(scene.words, 1, 2));
}

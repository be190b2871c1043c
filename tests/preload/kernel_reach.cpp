// Kernels that reach the host's memory themselves, as those of a processor can.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "support/harness/scene.h"

using namespace support;

constexpr Modes on_a_processor = mode::plain | mode::lazy_remap;

constexpr const char* source = R"(
  void stir_at(ulong array) { global uint* word = (global uint*)array + get_global_id(0); *word = *word * 5 + 7; }
  kernel void by_number(ulong array) { stir_at(array); }
  kernel void by_descriptor(global ulong* descriptor) { stir_at(*descriptor); }
  kernel void await(volatile global uint* flag) { while (!*flag) {} })";

static cl_kernel new_kernel(const Scene& scene, const char* name) {
  if (!(info<cl_device_type>(clGetDeviceInfo, scene.id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU))
    skip("the device is no processor");
  return create(clCreateKernel, scene.build(source), name);
}

static void* new_svm(const Scene& scene) {
  void* memory = clSVMAlloc(scene.context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, page_bytes, 0);
  if (!memory) skip("the device has no fine-grained shared virtual memory");
  return memory;
}

// The upload is enqueued before the kernel has changed its source.
static void require_upload_after(const Scene& scene, cl_kernel kernel) {
  scene.stall();
  scene.launch(kernel, scene.data);
  scene.upload(scene.data, scene.words, CL_FALSE);
  REQUIRE(scene.holds(scene.data, 1, 1) && holds(scene.words, 1, 1));
}

static void follow_descriptor(void* (*allocate)(const Scene&)) {
  const Scene scene;
  cl_kernel kernel = new_kernel(scene, "by_descriptor");
  Word* array = scene.share(1).data();
  auto* descriptor = static_cast<Word**>(allocate(scene));
  *descriptor = array;
  REQUIRE_CL(clSetKernelArgSVMPointer(kernel, 0, descriptor));
  require_upload_after(scene, kernel);
}

CASE(kernels, follow_a_pointer_in_a_small_block, .modes = on_a_processor) {
  follow_descriptor([](const Scene&) { return malloc(sizeof(Word*)); });
}

CASE(kernels, follow_a_pointer_in_svm, .modes = on_a_processor) { follow_descriptor(new_svm); }

// The condition holds as the argument is set, and ends with what it returns.
template <class Condition>
static void follow_number(Condition begin) {
  const Scene scene;
  cl_kernel kernel = new_kernel(scene, "by_number");
  {
    [[maybe_unused]] const auto lasting = begin(scene.words);
    set_arguments(kernel, scene.words.data());
  }
  scene.upload(scene.data, fill(scene.words, 1));
  require_upload_after(scene, kernel);
}

CASE(kernels, follow_a_pointer_that_came_as_a_number, .modes = on_a_processor) {
  follow_number([](Words) { return 0; });
}

CASE(kernels, follow_a_pointer_beyond_a_locked_page, .modes = on_a_processor) {
  follow_number([](Words words) {
    REQUIRE(mlock(words.data(), 1) == 0);
    return 0;
  });
}

CASE(kernels, follow_a_pointer_that_came_while_the_maps_were_open, .modes = on_a_processor) {
  follow_number([](Words) { return std::ifstream("/proc/self/maps"); });
}

CASE(kernels, are_given_a_number_that_leads_to_reserved_addresses, .modes = on_a_processor) {
  const Scene scene;
  set_arguments(new_kernel(scene, "by_number"),
                mmap(nullptr, GiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(holds(scene.defer(1), 1));
}

// A fork would wait for a deferred result, and that for the kernel.
static void wait_for_host_in(cl_mem_flags flags) {
  const Scene scene;
  cl_kernel kernel = new_kernel(scene, "await");
  scene.defer(1);
  scene.fill(scene.data, 2);
  Word* flag = mapped_words(page_bytes).data();
  cl_mem shared = scene.buffer(sizeof(Word), flags, flags & CL_MEM_USE_HOST_PTR ? flag : nullptr);
  set_arguments(kernel, shared);
  if (!(flags & CL_MEM_USE_HOST_PTR))
    flag = static_cast<Word*>(create(clEnqueueMapBuffer, scene.queue, shared, CL_TRUE, CL_MAP_WRITE, 0,
                                     sizeof(Word), 0, nullptr, nullptr));
  *flag = 0;
  scene.launch(kernel, shared);
  scene.start_download(scene.words, scene.data);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  REQUIRE(waitpid(child, nullptr, 0) == child);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  scene.finish();
  REQUIRE(holds(scene.words, 2) && holds(scene.defer(3), 3));
}

CASE(kernels, wait_for_the_host_in_its_own_memory, .modes = on_a_processor) {
  wait_for_host_in(CL_MEM_USE_HOST_PTR);
}

CASE(kernels, wait_for_the_host_in_a_mapped_buffer, .modes = on_a_processor) {
  wait_for_host_in(CL_MEM_ALLOC_HOST_PTR);
}

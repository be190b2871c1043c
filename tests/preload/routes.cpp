// The ways in which a program reaches OpenCL.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/harness/scene.h"
#include "support/process.h"

#include <CL/cl_ext.h>

using namespace support;

CASE(routes, dlopen_and_dlsym, .modes = ~mode::auto_gpu) { become("lib/helpers/loads_opencl"); }
CASE(routes, local_plugin, .modes = ~mode::auto_gpu) {
  become("lib/helpers/loads_plugin", build_path("lib/helpers/libplugin.so"));
}
CASE(routes, program_also_links_gpuvm, .modes = ~mode::auto_gpu) { become("lib/helpers/links_gpuvm"); }
CASE(routes, program_also_loads_gpuvm, .modes = ~mode::auto_gpu) {
  become("lib/helpers/loads_gpuvm", build_path("lib/libgpuvm.so.0"));
}

CASE(routes, linked_and_looked_up_are_one) {
  const Scene scene;
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  for (void* scope : std::initializer_list<void*>{library, RTLD_DEFAULT, RTLD_NEXT}) {
    const auto upload = reinterpret_cast<decltype(&clEnqueueWriteBuffer)>(dlsym(scope, "clEnqueueWriteBuffer"));
    cl_mem copy = scene.buffer(array_bytes);
    const Counters before = Counters::now();
    REQUIRE_CL(upload(scene.queue, copy, CL_TRUE, 0, array_bytes, scene.defer(1).data(), 0, nullptr, nullptr));
    REQUIRE_IF_LAZY(before.since().deferred, ==, 2);
    REQUIRE(scene.holds(copy, 1));
  }
}

CASE(routes, failed_lookups_keep_their_error) {
  Scene().defer(1);
  REQUIRE(!dlsym(RTLD_DEFAULT, "clNoSuchFunction") && dlerror());
  REQUIRE(dlsym(RTLD_DEFAULT, "clFinish") && !dlerror());
  REQUIRE(!clGetExtensionFunctionAddressForPlatform(chosen_platform(), "clNoSuchFunctionEXT"));
}

template <class Function>
static Function extension(const char* name) {
  void* address = clGetExtensionFunctionAddressForPlatform(chosen_platform(), name);
  if (!address) skip("the platform lacks the extension");
  return reinterpret_cast<Function>(address);
}

CASE(extensions, unknown_one_meets_no_protected_array, .says = "calls clSetContentSizeBufferPoCL") {
  Scene scene;
  const auto set_content_size = extension<cl_int (*)(cl_mem, cl_mem)>("clSetContentSizeBufferPoCL");
  scene.defer(1);
  REQUIRE_CL(set_content_size(scene.buffer(KiB), scene.buffer(sizeof(cl_ulong))));
  REQUIRE(holds(scene.words, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  scene.words = heap_words(array_bytes);
  REQUIRE(holds(scene.defer(2), 2));
}

CASE(extensions, unknown_one_is_given_a_deferred_array, .needs_gpu = true) {
  const Scene scene;
  const auto new_buffer =
      extension<cl_mem (*)(cl_context, cl_mem_flags, cl_bitfield, size_t, void*, cl_int*)>("clCreateBufferNV");
  REQUIRE(scene.holds(
      create(new_buffer, scene.context, CL_MEM_COPY_HOST_PTR, 0, array_bytes, scene.defer(1).data()), 1));
}

// Recording takes twelve arguments, half of them on the stack.
CASE(extensions, command_buffer_changes_a_buffer_between_uploads) {
  const Scene scene;
  scene.share(1);
  cl_command_buffer_khr commands =
      create(extension<clCreateCommandBufferKHR_fn>("clCreateCommandBufferKHR"), 1, &scene.queue, nullptr);
  set_arguments(scene.stir_kernel, scene.data);
  REQUIRE_CL(extension<clCommandNDRangeKernelKHR_fn>("clCommandNDRangeKernelKHR")(
      commands, nullptr, nullptr, scene.stir_kernel, 1, nullptr, &array_words, nullptr, 0, nullptr, nullptr,
      nullptr));
  REQUIRE_CL(extension<clFinalizeCommandBufferKHR_fn>("clFinalizeCommandBufferKHR")(commands));
  scene.upload(scene.data, scene.words);
  REQUIRE_CL(extension<clEnqueueCommandBufferKHR_fn>("clEnqueueCommandBufferKHR")(0, nullptr, commands, 0,
                                                                                  nullptr, nullptr));
  REQUIRE(scene.holds(scene.data, 1, 1));
  scene.upload(scene.data, scene.words);
  REQUIRE(scene.holds(scene.data, 1));
}

static void* load(const char* helper) {
  return dlopen(build_path(std::string("lib/helpers/") + helper).c_str(), RTLD_NOW);
}

// Only the loader's lock orders the threads. What ThreadSanitizer makes of that depends on the path's length.
CASE(routes, stay_lazy_while_another_thread_loads_a_library) {
  const Scene scene;
  for (Word slashes = 0; slashes < 8; ++slashes) {
    std::atomic<void*> library = nullptr;
    std::thread other([&] {
      void* loaded = load((std::string(slashes, '/') + "libbare_verbs.so").c_str());
      REQUIRE(loaded);
      library.store(loaded, std::memory_order_relaxed);
    });
    while (!library.load(std::memory_order_relaxed)) std::this_thread::yield();
    REQUIRE(holds(scene.defer(slashes), slashes));
    other.join();
    REQUIRE(dlclose(library) == 0);
  }
}

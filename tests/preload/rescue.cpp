// What was downloaded survives a later kernel that crashes. Only NVIDIA's driver survives such a kernel itself.
#include <sys/wait.h>

#include "support/harness/scene.h"

using namespace support;

namespace {

constexpr Modes any_policy = mode::plain | mode::lazy;

Scene on_nvidia() {
  constexpr cl_uint nvidia = 0x10de;
  const Scene scene;
  if (info<cl_uint>(clGetDeviceInfo, scene.id, CL_DEVICE_VENDOR_ID) != nvidia)
    skip("the device is not NVIDIA's");
  return scene;
}

void launch_crash(const Scene& scene) {
  cl_program program = scene.build("kernel void crash(global uint* unused) { *(volatile global uint*)8 = 1; }");
  cl_kernel kernel = create(clCreateKernel, program, "crash");
  set_arguments(kernel, scene.data);
  scene.launch(kernel, scene.data);
}

}  // namespace

CASE(rescue, keeps_results_when_a_kernel_crashes, .modes = any_policy) {
  const Scene scene = on_nvidia();
  const Words other = scene.produce(heap_words(3 * array_bytes), 2);
  scene.defer(1);
  launch_crash(scene);
  REQUIRE(clFinish(scene.queue) != CL_SUCCESS);
  REQUIRE_IF_LAZY(Counters::now().downloaded, <=, 2 * edge_bytes);
  REQUIRE(holds(scene.words, 1) && holds(other, 2));
  REQUIRE_THAT(waitpid(-1, nullptr, WNOHANG), ==, -1);
}

CASE(rescue, keeps_the_result_that_a_failed_download_was_to_replace, .modes = any_policy) {
  const Scene scene = on_nvidia();
  scene.defer(1);
  launch_crash(scene);
  REQUIRE(clEnqueueReadBuffer(scene.queue, scene.data, CL_TRUE, 0, array_bytes, scene.words.data(), 0, nullptr,
                              nullptr) != CL_SUCCESS);
  REQUIRE(holds(scene.words, 1));
}

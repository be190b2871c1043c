// Transfers beside a kernel that runs until the host lets it end. Waiting for it would be a hang.
#include "support/harness/scene.h"

using namespace support;

namespace {

constexpr Modes few_modes = mode::plain | mode::lazy_remap;
constexpr const char* two_threads = "POCL_MAX_PTHREAD_COUNT=2";

class EndlessKernel {
 public:
  explicit EndlessKernel(const Device& device) {
    if (!platform_is_pocl()) skip("a running kernel may not see the host's writes");
    cl_program program = device.build("kernel void k(ulong go) { while (!*(volatile global uint*)go) {} }");
    cl_kernel kernel = create(clCreateKernel, program, "k");
    set_arguments(kernel, reinterpret_cast<cl_ulong>(&go_));
    REQUIRE_CL(clEnqueueTask(device.queue, kernel, 0, nullptr, nullptr));
    REQUIRE_CL(clFlush(device.queue));
  }

  void end() { raise_flag(go_); }

 private:
  int go_ = 0;  // in no buffer, or gpuvm would expect such a kernel and defer nothing
};

}  // namespace

CASE(overtaking, by_a_dropped_upload, .modes = few_modes, .environment = two_threads) {
  const Scene scene(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const Words without_edges = fill(mapped_words(array_bytes), 1);
  EndlessKernel kernel(scene);
  wait_for(scene.start_upload(scene.data, without_edges));
  const Counters before = Counters::now();
  wait_for(scene.start_upload(scene.data, without_edges));
  REQUIRE_IF_LAZY(before.since().deferred, ==, 1);
  REQUIRE_THAT(before.since().device_copied, <=, page_bytes);
  kernel.end();
  REQUIRE(scene.holds(scene.data, 1));
}

CASE(overtaking, by_the_host_in_a_round_trip, .modes = few_modes, .environment = two_threads) {
  const Scene scene;
  cl_mem other = scene.buffer(array_bytes);
  scene.fill(scene.data, 1);
  EndlessKernel kernel(scene);
  scene.download(scene.words, scene.data, CL_FALSE);
  scene.upload(other, scene.words, CL_FALSE);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 2);
  kernel.end();
  REQUIRE(scene.holds(other, 1) && holds(scene.words, 1));
}

// The ways of drivers other than PoCL, as the mock imitates them.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "mock_gpu/driver.h"
#include "support/harness/scene.h"

using namespace support;
using mock_gpu::controls;

// The loader of the tests knows only cl_khr_icd 1.0, so these cannot run plain.
static void call_what_the_table_lacks() {
  controls().has_icd_2_table = true;
  mock_gpu::choose();
  const Scene scene;
  REQUIRE(clEnqueueNativeKernel(
              scene.queue, [](void*) {}, nullptr, 0, 0, nullptr, nullptr, 0, nullptr, nullptr) ==
          CL_INVALID_OPERATION);
  cl_int error = CL_SUCCESS;
  REQUIRE(!clCreatePipe(scene.context, 0, 4, 4, nullptr, &error) && error == CL_INVALID_OPERATION);

  const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  constexpr size_t origin[3] = {}, region[3] = {1, 1, 1};
  constexpr cl_uint colour[4] = {};
  cl_mem image = create(clCreateImage2D, scene.context, 0, &format, 1, 1, 0, nullptr);
  REQUIRE_CL(clEnqueueFillImage(scene.queue, image, colour, origin, region, 0, nullptr, nullptr));
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(icd_2, calls_that_the_driver_lacks_are_errors, .modes = mode::lazy_remap) { call_what_the_table_lacks(); }

CASE(old_platform, costs_nothing_until_it_is_used, .modes = mode::lazy_remap) {
  controls().has_old_platform = true;
  mock_gpu::choose();
  const Scene scene;
  scene.defer(1);
  cl_platform_id platforms[2] = {};
  REQUIRE_CL(clGetPlatformIDs(2, platforms, nullptr));
  const auto version = info<std::array<char, 64>>(clGetPlatformInfo, platforms[1], CL_PLATFORM_VERSION);
  REQUIRE(strstr(version.data(), "OpenCL 1.1"));
  const cl_context_properties old[] = {CL_CONTEXT_PLATFORM, reinterpret_cast<intptr_t>(platforms[1]), 0};
  REQUIRE_MOVES_AT_MOST(
      0, REQUIRE(!clCreateContextFromType(old, CL_DEVICE_TYPE_ACCELERATOR, nullptr, nullptr, nullptr)));
  create(clCreateContextFromType, old, CL_DEVICE_TYPE_ALL, nullptr, nullptr);
  REQUIRE(holds(scene.words, 1) && holds(scene.produce(scene.words, 2), 2));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

CASE(builds, keep_their_program_until_the_callback_returns, .modes = mode::plain | mode::lazy_remap) {
  controls().builds_on_a_thread = true;
  mock_gpu::choose();
  static const Scene scene;
  static int released, called;
  const char* source = "kernel void k(global uint* p) { p[0] = 1; }";
  cl_program program = create(clCreateProgramWithSource, scene.context, 1, &source, nullptr);
  REQUIRE_CL(clRetainProgram(program));
  scene.defer(1);
  const auto on_built = [](cl_program built, void*) {
    await_flag(released);
    REQUIRE(holds(scene.words, 1));
    usleep(150'000);
    REQUIRE_THAT(info<cl_uint>(clGetProgramInfo, built, CL_PROGRAM_REFERENCE_COUNT), ==, 2);
    raise_flag(called);
  };
  REQUIRE_CL(clBuildProgram(program, 0, nullptr, "", on_built, nullptr));
  REQUIRE_CL(clReleaseProgram(program));
  raise_flag(released);
  await_flag(called);
}

static void stir_through_svm(const Scene& scene) {
  REQUIRE_CL(clSetKernelArgSVMPointer(scene.stir_kernel, 0,
                                      clSVMAlloc(scene.context, CL_MEM_READ_WRITE, array_bytes, 0)));
  scene.launch(scene.stir_kernel, scene.data);
}

CASE(svm, lets_results_be_deferred_on_a_device_without_system_svm, .modes = mode::lazy_remap) {
  mock_gpu::choose();
  const Scene scene;
  stir_through_svm(scene);
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(svm, ends_deferral_on_a_device_with_system_svm, .modes = mode::lazy_remap) {
  controls().has_system_svm = true;
  mock_gpu::choose();
  const Scene scene;
  scene.defer(1);
  stir_through_svm(scene);
  REQUIRE(holds(scene.words, 1) && holds(scene.produce(scene.words, 2), 2));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

namespace {

// Its callback reads a deferred array.
struct ErrorListener {
  static Device open(ErrorListener* self) {
    mock_gpu::choose();
    const auto callback = [](const char* text, const void*, size_t, void* opaque) {
      auto& listener = *static_cast<ErrorListener*>(opaque);
      REQUIRE(strcmp(text, "no room") == 0 && holds(listener.scene.words, 1));
      raise_flag(listener.called);
    };
    cl_device_id id = platform_devices()[0];
    return Device::open(create(clCreateContext, nullptr, 1, &id, +callback, self), id);
  }

  int called = 0;
  Scene scene{open(this)};
};

}  // namespace

CASE(error_callbacks, come_before_the_failed_call_returns, .modes = mode::plain | mode::lazy_remap) {
  ErrorListener listener;
  listener.scene.defer(1);
  controls().fails = [](mock_gpu::Call call) { return call == mock_gpu::allocation; };
  REQUIRE(!clCreateBuffer(listener.scene.context, 0, page_bytes, nullptr, nullptr) && listener.called);
}

CASE(error_callbacks, come_from_a_drivers_thread, .modes = mode::plain | mode::lazy_remap) {
  ErrorListener listener;
  listener.scene.defer(1);
  std::thread(mock_gpu::report_error, "no room").join();
  await_flag(listener.called);
}

CASE(error_callbacks, hear_nothing_of_shadows, .modes = mode::lazy_remap) {
  ErrorListener listener;
  listener.scene.fill(listener.scene.data, 1);
  controls().capacity = array_bytes + array_bytes / 2;
  controls().admits_capacity = false;
  listener.scene.download(listener.scene.words, listener.scene.data);
  REQUIRE(!listener.called && holds(listener.scene.words, 1));
}

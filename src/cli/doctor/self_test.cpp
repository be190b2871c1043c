#include <algorithm>
#include <chrono>

#include "cli/doctor/probe.h"
#include "cli/failure.h"
#include "os/range.h"

namespace gpuvm::cli {
namespace {

constexpr size_t array_bytes = 64 * MiB, array_words = array_bytes / sizeof(cl_uint), words_in_page = 1024;
constexpr int rounds = 15;

template <class Function, class... Arguments>
auto create(const char* step, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  require_success(status, step);
  return object;
}

// An array on the host and on the device. The process ends with the test, so nothing is released.
class Rig {
 public:
  explicit Rig(cl_device_id device) {
    const char* source = "kernel void increment(global uint* data) { ++data[get_global_id(0)]; }";
    cl_context context = create("making a context", CL(clCreateContext), nullptr, 1, &device, nullptr, nullptr);
    queue_ = create("making a queue", CL(clCreateCommandQueue), context, device, 0);
    buffer_ = create("making a buffer", CL(clCreateBuffer), context, CL_MEM_READ_WRITE, array_bytes, nullptr);
    cl_program program =
        create("making a program", CL(clCreateProgramWithSource), context, 1, &source, nullptr);
    require_success(CL(clBuildProgram)(program, 1, &device, "", nullptr, nullptr), "building a kernel");
    kernel_ = create("making a kernel", CL(clCreateKernel), program, "increment");
    require_success(CL(clSetKernelArg)(kernel_, 0, sizeof buffer_, &buffer_), "setting an argument");
  }

  void rewrite() {
    ++added_;
    for (size_t index = 0; index < array_words; ++index) host_[index] = index + added_;
  }
  void upload() const {
    require_success(
        CL(clEnqueueWriteBuffer)(queue_, buffer_, CL_TRUE, 0, array_bytes, host_.data(), 0, nullptr, nullptr),
        "an upload");
    finish();
  }
  void step() {
    ++added_;
    require_success(
        CL(clEnqueueNDRangeKernel)(queue_, kernel_, 1, nullptr, &array_words, nullptr, 0, nullptr, nullptr),
        "a launch");
    finish();
  }
  void download() {
    require_success(
        CL(clEnqueueReadBuffer)(queue_, buffer_, CL_TRUE, 0, array_bytes, host_.data(), 0, nullptr, nullptr),
        "a download");
    finish();
  }
  void check_every(size_t stride) const {
    for (size_t index = 0; index < array_words; index += stride)
      if (host_[index] != index + added_)
        throw Failure(tool_failed, "word " + std::to_string(index) + " of a result is wrong");
  }

 private:
  void finish() const { require_success(CL(clFinish)(queue_), "waiting for the device"); }

  cl_command_queue queue_;
  cl_mem buffer_;
  cl_kernel kernel_;
  std::vector<cl_uint> host_ = std::vector<cl_uint>(array_words);
  cl_uint added_ = 0;
};

class Stopwatch {
 public:
  template <class Job>
  void time(Job job) {
    const auto begin = std::chrono::steady_clock::now();
    job();
    seconds_.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count());
  }
  double median() {
    std::sort(seconds_.begin(), seconds_.end());
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::vector<double> seconds_;
};

}  // namespace

Measurement self_test(cl_device_id device) {
  Rig rig(device);
  Stopwatch round_trips, uploads, downloads;
  rig.rewrite();
  for (int round = 0; round < rounds; ++round)
    round_trips.time([&] {
      rig.upload();
      rig.step();
      rig.download();
    });
  rig.check_every(1);

  for (int round = 0; round < rounds; ++round) {
    rig.rewrite();
    uploads.time([&] { rig.upload(); });
    rig.step();
    downloads.time([&] {
      rig.download();
      rig.check_every(words_in_page);
    });
  }
  rig.check_every(1);
  return {array_bytes / uploads.median(), array_bytes / downloads.median(), round_trips.median()};
}

}  // namespace gpuvm::cli

// The part of `gpuvm doctor` that talks to drivers. It runs as a program of its own, `gpuvm doctor-probe`, so
// that it can be put under the preload and a broken driver cannot take the doctor with it.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/optional_library.h"
#include "os/range.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

// Loaded at run time, since the tool must start on a machine that has no OpenCL. Null there.
void* opencl_loader() {
  static void* const loader = load_optional("libOpenCL.so.1");
  return loader;
}

void* opencl_function(const char* name) {
  void* function = opencl_loader() ? dlsym(opencl_loader(), name) : nullptr;
  if (!function) throw Failure(tool_failed, std::string("the OpenCL loader has no ") + name);
  return function;
}

// CL(clFinish)(queue) calls the loader's function.
#define CL(name) reinterpret_cast<decltype(&(name))>(opencl_function(#name))

void require_success(cl_int status, const std::string& step) {
  if (status != CL_SUCCESS)
    throw Failure(tool_failed, step + " failed with OpenCL error " + std::to_string(status));
}

template <class Handle, class Function, class... Arguments>
std::vector<Handle> list(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  require_success(function(arguments..., count, handles.data(), nullptr), "listing devices");
  return handles;
}

std::vector<cl_platform_id> platforms() { return list<cl_platform_id>(CL(clGetPlatformIDs)); }

std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  return list<cl_device_id>(CL(clGetDeviceIDs), platform, CL_DEVICE_TYPE_ALL);
}

template <class Function, class Handle>
std::string text_info(Function function, Handle handle, cl_uint name) {
  std::array<char, 1024> text{};
  function(handle, name, text.size() - 1, text.data(), nullptr);
  return text.data();
}

uint64_t number_info(cl_device_id device, cl_device_info name) {
  uint64_t number = 0;
  CL(clGetDeviceInfo)(device, name, sizeof number, &number, nullptr);
  return number;
}

Json describe_device(cl_device_id device) {
  const bool shares_memory = number_info(device, CL_DEVICE_HOST_UNIFIED_MEMORY) ||
                             (number_info(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
  return {{"name", text_info(CL(clGetDeviceInfo), device, CL_DEVICE_NAME)},
          {"driver", text_info(CL(clGetDeviceInfo), device, CL_DRIVER_VERSION)},
          {"memory", number_info(device, CL_DEVICE_GLOBAL_MEM_SIZE)},
          {"shares_memory", shares_memory}};
}

Json inventory() {
  link_map* loader = nullptr;
  if (!opencl_loader() || dlinfo(opencl_loader(), RTLD_DI_LINKMAP, &loader) != 0) return Json::object();
  Json found{{"loader", loader->l_name}, {"platforms", Json::array()}};
  for (cl_platform_id platform : platforms()) {
    Json devices = Json::array();
    for (cl_device_id device : devices_of(platform)) devices.push_back(describe_device(device));
    found["platforms"].push_back({{"name", text_info(CL(clGetPlatformInfo), platform, CL_PLATFORM_NAME)},
                                  {"version", text_info(CL(clGetPlatformInfo), platform, CL_PLATFORM_VERSION)},
                                  {"devices", devices}});
  }
  return found;
}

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
    const uint64_t begin = os::now_ns();
    job();
    seconds_.push_back(static_cast<double>(os::now_ns() - begin) / 1e9);
  }
  double median() {
    std::sort(seconds_.begin(), seconds_.end());
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::vector<double> seconds_;
};

// Throws if a result is wrong. The rates are bytes a second when the host really makes and uses every page. A
// round trip is an upload, a kernel and a download, with the host leaving the array alone.
Json self_test(size_t device_number) {
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms())
    for (cl_device_id device : devices_of(platform)) all.push_back(device);
  Rig rig(all.at(device_number));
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
  return {{"upload_rate", array_bytes / uploads.median()},
          {"download_rate", array_bytes / downloads.median()},
          {"round_trip_seconds", round_trips.median()}};
}

}  // namespace

int probe(const Words& words) {
  constexpr unsigned timeout_seconds = 120;
  alarm(timeout_seconds);
  // Drivers print on stdout too.
  FILE* answer = fdopen(checked(dup(STDOUT_FILENO), "copy the standard output"), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Json result = words.empty() ? inventory() : self_test(std::stoul(words[0]));
  return !answer || fputs(safe_dump(result).c_str(), answer) < 0 || fclose(answer) != 0;
}

}  // namespace gpuvm::cli

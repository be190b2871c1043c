// The probe's calls to OpenCL.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <array>

#include "cli/messages.h"
#include "cli/optional_library.h"
#include "cli/probe/drivers.h"
#include "cli/probe/self_test.h"

namespace gpuvm::cli {
namespace {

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

template <class Function, class... Arguments>
auto create(const char* step, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  require_success(status, step);
  return object;
}

// The process ends with the test, so nothing is released.
class OpenclArray final : public DeviceArray {
 public:
  explicit OpenclArray(cl_device_id device) {
    const char* source =
        "kernel void stir(global uint* data) { data += get_global_id(0); *data = 5 * *data + 7; }";
    cl_context context = create("making a context", CL(clCreateContext), nullptr, 1, &device, nullptr, nullptr);
    queue_ = create("making a queue", CL(clCreateCommandQueue), context, device, 0);
    buffer_ = create("making a buffer", CL(clCreateBuffer), context, CL_MEM_READ_WRITE, bytes, nullptr);
    cl_program program =
        create("making a program", CL(clCreateProgramWithSource), context, 1, &source, nullptr);
    require_success(CL(clBuildProgram)(program, 1, &device, "", nullptr, nullptr), "building a kernel");
    kernel_ = create("making a kernel", CL(clCreateKernel), program, "stir");
    require_success(CL(clSetKernelArg)(kernel_, 0, sizeof buffer_, &buffer_), "setting an argument");
  }

  void upload(const uint32_t* from) override {
    require_success(CL(clEnqueueWriteBuffer)(queue_, buffer_, CL_TRUE, 0, bytes, from, 0, nullptr, nullptr),
                    "an upload");
    finish();
  }
  void stir() override {
    require_success(
        CL(clEnqueueNDRangeKernel)(queue_, kernel_, 1, nullptr, &words, nullptr, 0, nullptr, nullptr),
        "a launch");
    finish();
  }
  void download(uint32_t* to) override {
    require_success(CL(clEnqueueReadBuffer)(queue_, buffer_, CL_TRUE, 0, bytes, to, 0, nullptr, nullptr),
                    "a download");
    finish();
  }

 private:
  void finish() const { require_success(CL(clFinish)(queue_), "waiting for the device"); }

  cl_command_queue queue_;
  cl_mem buffer_;
  cl_kernel kernel_;
};

}  // namespace

Json opencl_inventory() {
  if (!opencl_loader()) return Json::object();
  Json found{{"loader", path_of(opencl_loader())}, {"platforms", Json::array()}};
  for (cl_platform_id platform : platforms()) {
    Json devices = Json::array();
    for (cl_device_id device : devices_of(platform)) devices.push_back(describe_device(device));
    found["platforms"].push_back({{"name", text_info(CL(clGetPlatformInfo), platform, CL_PLATFORM_NAME)},
                                  {"version", text_info(CL(clGetPlatformInfo), platform, CL_PLATFORM_VERSION)},
                                  {"devices", devices}});
  }
  return found;
}

Json opencl_self_test(size_t device_number) {
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms())
    for (cl_device_id device : devices_of(platform)) all.push_back(device);
  OpenclArray array(all.at(device_number));
  return self_test(array);
}

}  // namespace gpuvm::cli

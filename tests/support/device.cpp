#include "support/device.h"

#include <array>
#include <cstdlib>
#include <cstring>

#include "support/process.h"
#include "support/program.h"

namespace support {
namespace {

constexpr const char* kernels = R"(
  kernel void fill_words(global uint* words, uint seed) {
    const uint index = get_global_id(0);
    words[index] = (index ^ seed << 24) * 0x01000193U + seed;
  }
  kernel void stir_words(global uint* words) { words[get_global_id(0)] = words[get_global_id(0)] * 5 + 7; }
  kernel void add_words(global uint* words, global const uint* term) {
    words[get_global_id(0)] += term[get_global_id(0)];
  })";

constexpr cl_uint most_listed = 16;

size_t size_of(cl_mem buffer) { return info<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE); }

// Khronos's loader cuts the list of drivers at its colons in place, which would leave children only the first.
std::array<cl_platform_id, most_listed> list_platforms() {
  const char* given = getenv("OCL_ICD_FILENAMES");
  const std::string drivers = given ? given : "";
  std::array<cl_platform_id, most_listed> platforms{};
  REQUIRE_CL(clGetPlatformIDs(platforms.size(), platforms.data(), nullptr));
  if (given) setenv("OCL_ICD_FILENAMES", drivers.c_str(), 1);
  return platforms;
}

cl_platform_id find_platform() {
  setenv("POCL_CACHE_DIR", build_path("pocl-cache").c_str(), 0);
  const auto platforms = list_platforms();  // first, since it changes the environment
  const char* wanted = getenv("GPUVM_TEST_PLATFORM");
  for (cl_platform_id platform : platforms) {
    if (!platform) break;
    const auto name = info<std::array<char, 256>>(clGetPlatformInfo, platform, CL_PLATFORM_NAME);
    if (wanted && !strcasestr(name.data(), wanted)) continue;
    cl_device_id first = nullptr;
    if (on_first_device) {
      REQUIRE_CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, nullptr));
      on_first_device(first);
    }
    return platform;
  }
  fail(__FILE__, __LINE__, "an OpenCL platform has GPUVM_TEST_PLATFORM in its name");
}

template <class Check>
bool check_mapped(cl_command_queue queue, cl_mem buffer, size_t bytes, Check check) {
  void* view = create(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_READ, 0, bytes, 0, nullptr, nullptr);
  const bool verdict = check(ConstWords(static_cast<const Word*>(view), words_in(bytes)));
  REQUIRE_CL(clEnqueueUnmapMemObject(queue, buffer, view, 0, nullptr, nullptr));
  REQUIRE_CL(clFinish(queue));
  return verdict;
}

}  // namespace

cl_platform_id chosen_platform() {
  static cl_platform_id platform = find_platform();
  return platform;
}

std::span<const cl_device_id> platform_devices() {
  static std::array<cl_device_id, most_listed> devices;
  static const cl_uint count = [] {
    cl_uint found = 0;
    REQUIRE_CL(clGetDeviceIDs(chosen_platform(), CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), &found));
    return found < most_listed ? found : most_listed;
  }();
  return {devices.data(), count};
}

bool platform_is_pocl() {
  const auto name = info<std::array<char, 256>>(clGetPlatformInfo, chosen_platform(), CL_PLATFORM_NAME);
  return std::string_view(name.data()) == "Portable Computing Language";
}

cl_device_id new_sub_device() {
  const cl_device_partition_property one_unit[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1,
                                                   CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0};
  cl_device_id part = nullptr;
  if (clCreateSubDevices(platform_devices()[0], one_unit, 1, &part, nullptr) != CL_SUCCESS)
    skip("the device cannot be divided");
  return part;
}

bool copies_images_of_type(cl_mem_object_type type) {
  char vendor[256] = {};
  REQUIRE_CL(clGetPlatformInfo(chosen_platform(), CL_PLATFORM_VENDOR, sizeof vendor, vendor, nullptr));
  return type != CL_MEM_OBJECT_IMAGE1D_ARRAY || !strstr(vendor, "NVIDIA");
}

Device Device::open(cl_command_queue_properties properties) {
  cl_device_id first = platform_devices().front();
  return open(create(clCreateContext, nullptr, 1, &first, nullptr, nullptr), first, properties);
}

Device Device::open(cl_context context, cl_device_id id, cl_command_queue_properties properties) {
  Device device{};
  device.id = id;
  device.context = context;
  device.program = device.build(kernels);
  return device.with_new_queue(properties);
}

Device Device::with_new_queue(cl_command_queue_properties properties) const {
  Device device = *this;
  device.queue = create(clCreateCommandQueue, context, id, properties);
  device.fill_kernel = create(clCreateKernel, program, "fill_words");
  device.stir_kernel = create(clCreateKernel, program, "stir_words");
  device.add_kernel = create(clCreateKernel, program, "add_words");
  return device;
}

void Device::release() const {
  for (cl_kernel kernel : {fill_kernel, stir_kernel, add_kernel}) REQUIRE_CL(clReleaseKernel(kernel));
  REQUIRE_CL(clReleaseProgram(program));
  REQUIRE_CL(clReleaseCommandQueue(queue));
  REQUIRE_CL(clReleaseContext(context));
}

cl_program Device::build(const char* source) const { return build_program(context, source); }

cl_mem Device::buffer(size_t bytes, cl_mem_flags flags, void* host) const {
  return create(clCreateBuffer, context, flags, bytes, host);
}

void Device::launch(cl_kernel kernel, cl_mem buffer) const {
  const size_t items = words_in(size_of(buffer));
  REQUIRE_CL(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr));
}

void Device::fill(cl_mem buffer, Word seed) const {
  set_arguments(fill_kernel, buffer, seed);
  launch(fill_kernel, buffer);
}

void Device::stir(cl_mem buffer) const {
  set_arguments(stir_kernel, buffer);
  launch(stir_kernel, buffer);
}

void Device::add(cl_mem buffer, cl_mem term) const {
  set_arguments(add_kernel, buffer, term);
  launch(add_kernel, buffer);
}

void Device::finish() const { REQUIRE_CL(clFinish(queue)); }

void Device::upload(cl_mem to, ConstWords from, cl_bool blocking, size_t offset) const {
  REQUIRE_CL(
      clEnqueueWriteBuffer(queue, to, blocking, offset, from.size_bytes(), from.data(), 0, nullptr, nullptr));
}

void Device::download(Words to, cl_mem from, cl_bool blocking, size_t offset) const {
  REQUIRE_CL(
      clEnqueueReadBuffer(queue, from, blocking, offset, to.size_bytes(), to.data(), 0, nullptr, nullptr));
}

bool Device::holds(cl_mem buffer, Word seed, unsigned stirs) const {
  return check_mapped(queue, buffer, size_of(buffer),
                      [&](ConstWords view) { return support::holds(view, seed, stirs); });
}

bool Device::equals(cl_mem buffer, ConstWords words) const {
  return check_mapped(queue, buffer, words.size_bytes(), [&](ConstWords view) {
    return memcmp(view.data(), words.data(), view.size_bytes()) == 0;
  });
}

Words Device::produce(Words words, Word seed) const {
  cl_mem source = buffer(words.size_bytes());
  fill(source, seed);
  download(words, source);
  REQUIRE_CL(clReleaseMemObject(source));
  return words;
}

}  // namespace support

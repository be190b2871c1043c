#include "support/program.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace support {
namespace {

std::vector<cl_device_id> devices_of(cl_context context) {
  std::vector<cl_device_id> devices(info<cl_uint>(clGetContextInfo, context, CL_CONTEXT_NUM_DEVICES));
  REQUIRE_CL(clGetContextInfo(context, CL_CONTEXT_DEVICES, devices.size() * sizeof(cl_device_id),
                              devices.data(), nullptr));
  return devices;
}

std::string binary_path(cl_device_id device, std::string key) {
  for (const cl_device_info name : {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION})
    key += info<std::array<char, 256>>(clGetDeviceInfo, device, name).data();
  const char* folder = getenv("POCL_CACHE_DIR");
  REQUIRE(folder);
  return std::string(folder) + "/" + std::to_string(std::hash<std::string>()(key)) + ".bin";
}

cl_program built(cl_program program) {
  REQUIRE_CL(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
  return program;
}

cl_program from_source(cl_context context, const char* source) {
  return built(create(clCreateProgramWithSource, context, 1, &source, nullptr));
}

// Renamed into place, since tests run side by side.
void compile_to_file(cl_device_id device, const char* source, const std::string& path) {
  cl_context context = create(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  cl_program program = from_source(context, source);
  std::string binary(info<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* start = binary.data();
  REQUIRE_CL(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr));
  REQUIRE_CL(clReleaseProgram(program));
  REQUIRE_CL(clReleaseContext(context));
  const std::string draft = path + std::to_string(gettid());
  if (std::ofstream(draft) << binary << std::flush) rename(draft.c_str(), path.c_str());
}

// Mapped, because gpuvm never protects the buffer of a thread's last read() from before gpuvm was in use. One
// on the heap would come back inside a case's array, and upset its counts.
cl_program from_file(cl_context context, const std::vector<cl_device_id>& devices, int file) {
  const size_t bytes = lseek(file, 0, SEEK_END);
  void* binary = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  REQUIRE(binary != MAP_FAILED && close(file) == 0);
  const std::vector sizes(devices.size(), bytes);
  std::vector starts(devices.size(), static_cast<const unsigned char*>(binary));
  cl_program program = create(clCreateProgramWithBinary, context, devices.size(), devices.data(), sizes.data(),
                              starts.data(), nullptr);
  REQUIRE(munmap(binary, bytes) == 0);
  return built(program);
}

}  // namespace

cl_program build_program(cl_context context, const char* source) {
  const std::vector<cl_device_id> devices = devices_of(context);
  // PoCL builds a sub-device's programs for its parent.
  if (!platform_is_pocl() || info<cl_device_id>(clGetDeviceInfo, devices[0], CL_DEVICE_PARENT_DEVICE))
    return from_source(context, source);
  const std::string path = binary_path(devices[0], source);
  if (access(path.c_str(), F_OK) != 0) compile_to_file(devices[0], source, path);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return file < 0 ? from_source(context, source) : from_file(context, devices, file);
}

}  // namespace support

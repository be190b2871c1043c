#include "support/program.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "support/process.h"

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
  return build_path("pocl-cache/" + std::to_string(std::hash<std::string>()(key)) + ".bin");
}

cl_program built(cl_program program) {
  REQUIRE_CL(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
  return program;
}

cl_program from_source(cl_context context, const char* source) {
  return built(create(clCreateProgramWithSource, context, 1, &source, nullptr));
}

cl_program from_binary(cl_context context, const std::vector<cl_device_id>& devices,
                       const std::string& binary) {
  const std::vector sizes(devices.size(), binary.size());
  std::vector starts(devices.size(), reinterpret_cast<const unsigned char*>(binary.data()));
  return built(create(clCreateProgramWithBinary, context, devices.size(), devices.data(), sizes.data(),
                      starts.data(), nullptr));
}

// Renamed into place, since tests run side by side. If it cannot be written, the next process compiles again.
void save_binary(cl_program program, const std::string& path) {
  std::string binary(info<size_t>(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* start = binary.data();
  REQUIRE_CL(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr));
  const std::string draft = path + std::to_string(gettid());
  if (std::ofstream(draft) << binary << std::flush) rename(draft.c_str(), path.c_str());
}

}  // namespace

cl_program build_program(cl_context context, const char* source) {
  const std::vector<cl_device_id> devices = devices_of(context);
  // PoCL builds a sub-device's programs for its parent.
  if (!platform_is_pocl() || info<cl_device_id>(clGetDeviceInfo, devices[0], CL_DEVICE_PARENT_DEVICE))
    return from_source(context, source);
  const std::string path = binary_path(devices[0], source);
  if (std::ostringstream binary; binary << std::ifstream(path).rdbuf())
    return from_binary(context, devices, binary.str());
  cl_program program = from_source(context, source);
  if (devices.size() == 1) save_binary(program, path);
  return program;
}

}  // namespace support

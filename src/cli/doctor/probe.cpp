#include "cli/doctor/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "cli/failure.h"
#include "cli/json.h"

namespace gpuvm::cli {
namespace {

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

Json measure(size_t number) {
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms())
    for (cl_device_id device : devices_of(platform)) all.push_back(device);
  const Measurement measured = self_test(all.at(number));
  return {{"upload_rate", measured.upload_rate},
          {"download_rate", measured.download_rate},
          {"round_trip_seconds", measured.round_trip_seconds}};
}

}  // namespace

int probe(const std::vector<std::string>& words) {
  constexpr unsigned patience_seconds = 120;
  alarm(patience_seconds);
  // Drivers print on stdout too.
  FILE* answer = fdopen(checked(dup(STDOUT_FILENO), "copy the standard output"), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Json result = words.empty() ? inventory() : measure(std::stoul(words[0]));
  return !answer || fputs(safe_dump(result).c_str(), answer) < 0 || fclose(answer) != 0;
}

}  // namespace gpuvm::cli

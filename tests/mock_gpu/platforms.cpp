#include "mock_gpu/platforms.h"

#include <cstring>
#include <string_view>

#include "mock_gpu/driver.h"

namespace mock_gpu {
namespace {

cl_icd_dispatch real, old_table;
cl_icd_dispatch* old_object = &old_table;
cl_platform_id platforms[2];

cl_int get_platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void* value,
                         size_t* size_out) {
  if (platform != platforms[1] || name != CL_PLATFORM_VERSION)
    return real.clGetPlatformInfo(platforms[0], name, size, value, size_out);
  constexpr char version[] = "OpenCL 1.1 mock";
  if (value && size < sizeof version) return CL_INVALID_VALUE;
  if (value) memcpy(value, version, sizeof version);
  if (size_out) *size_out = sizeof version;
  return CL_SUCCESS;
}

cl_int list_both(cl_uint capacity, cl_platform_id* list, cl_uint* count) {
  for (cl_uint index = 0; list && index < capacity && index < 2; ++index) list[index] = platforms[index];
  if (count) *count = 2;
  return CL_SUCCESS;
}

void add_old_platform() {
  old_table.clGetPlatformInfo = get_platform_info;
  old_table.clGetDeviceIDs = [](cl_platform_id, cl_device_type, cl_uint, cl_device_id*, cl_uint* count) {
    if (count) *count = 0;
    return CL_DEVICE_NOT_FOUND;
  };
  old_table.clCreateContextFromType = [](const cl_context_properties*, cl_device_type type, auto callback,
                                         void* data, cl_int* error) {
    return type == CL_DEVICE_TYPE_ALL ? real.clCreateContextFromType(nullptr, type, callback, data, error)
                                      : nullptr;
  };
}

void* find_entry(cl_platform_id, const char* name) {
  return name == std::string_view("clEnqueueFillImage") ? reinterpret_cast<void*>(real.clEnqueueFillImage)
                                                        : nullptr;
}

void use_icd_2(cl_icd_dispatch& table) {
  constexpr uintptr_t tag = 0x4f50454e434c3331;
  memcpy(&table.clGetPlatformIDs, &tag, sizeof tag);
  memcpy(&table.clUnloadCompiler, &tag, sizeof tag);
  table.clEnqueueNativeKernel = nullptr;
  table.clCreatePipe = nullptr;
  table.clEnqueueFillImage = nullptr;
  table.clGetExtensionFunctionAddress = [](const char* name) {
    const bool is_finder = name == std::string_view("clIcdGetFunctionAddressForPlatformKHR");
    return is_finder ? reinterpret_cast<void*>(find_entry) : real.clGetExtensionFunctionAddress(name);
  };
}

}  // namespace

void set_up_platforms(cl_platform_id pocl) {
  cl_icd_dispatch& table = **reinterpret_cast<cl_icd_dispatch**>(pocl);
  real = table;
  platforms[0] = pocl;
  platforms[1] = reinterpret_cast<cl_platform_id>(&old_object);
  if (controls().has_old_platform) add_old_platform();
  if (controls().has_icd_2_table) use_icd_2(table);
}

void* find_platform_function(const char* name) {
  if (!controls().has_old_platform) return nullptr;
  if (name == std::string_view("clIcdGetPlatformIDsKHR")) return reinterpret_cast<void*>(list_both);
  return name == std::string_view("clGetPlatformInfo") ? reinterpret_cast<void*>(get_platform_info) : nullptr;
}

}  // namespace mock_gpu

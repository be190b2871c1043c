// A plain OpenCL device with a queue and three kernels. Any error ends the process.
// GPUVM_TEST_PLATFORM chooses the platform by a part of its name; the default is the first.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include "support/require.h"
#include "support/words.h"

namespace support {

cl_platform_id chosen_platform();
std::span<const cl_device_id> platform_devices();
bool platform_is_pocl();

// Called once, when the platform has been chosen and before the caller uses it.
inline void (*on_first_device)(cl_device_id) = nullptr;

// One compute unit of the first device. Skips the test if that cannot be divided.
cl_device_id new_sub_device();

// NVIDIA's driver refuses to copy between a buffer and an array of 1D images.
bool copies_images_of_type(cl_mem_object_type type);

// Calls a clCreate* function, or any other whose last parameter receives the status.
template <class Function, class... Arguments>
auto create(Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto object = function(arguments..., &status);
  REQUIRE_CL(status);
  return object;
}

// Calls a clGet*Info function: info<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE).
template <class Value, class Function, class... Arguments>
Value info(Function function, Arguments... arguments) {
  Value value{};
  REQUIRE_CL(function(arguments..., sizeof value, &value, nullptr));
  return value;
}

template <class... Arguments>
void set_arguments(cl_kernel kernel, const Arguments&... arguments) {
  cl_uint index = 0;
  const auto set = [&](const auto& value) {
    REQUIRE_CL(clSetKernelArg(kernel, index++, sizeof value, &value));
  };
  (set(arguments), ...);
}

// A bundle of handles: copying it retains nothing, and nothing is released unless the caller asks.
// OpenCL's kernel arguments are not thread-safe, so each launching thread needs its own with_new_queue().
struct Device {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  cl_program program;
  cl_kernel fill_kernel, stir_kernel, add_kernel;

  // A new context on the first device, or the given device of the given context.
  static Device open(cl_command_queue_properties properties = 0);
  static Device open(cl_context context, cl_device_id id, cl_command_queue_properties properties = 0);
  Device with_new_queue(cl_command_queue_properties properties = 0) const;
  void release() const;

  cl_program build(const char* source) const;
  cl_mem buffer(size_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE, void* host = nullptr) const;

  // Launches over the whole buffer, without waiting.
  void launch(cl_kernel kernel, cl_mem buffer) const;
  void fill(cl_mem buffer, Word seed) const;   // buffer[i] = pattern(i, seed)
  void stir(cl_mem buffer) const;              // buffer[i] = stirred(buffer[i])
  void add(cl_mem buffer, cl_mem term) const;  // buffer[i] += term[i]
  void finish() const;

  // The offset is in bytes.
  void upload(cl_mem to, ConstWords from, cl_bool blocking = CL_TRUE, size_t offset = 0) const;
  void download(Words to, cl_mem from, cl_bool blocking = CL_TRUE, size_t offset = 0) const;

  // These two look through a mapping, so they do not depend on downloads being right.
  bool holds(cl_mem buffer, Word seed, unsigned stirs = 0) const;
  bool equals(cl_mem buffer, ConstWords words) const;

  // Downloads pattern(i, seed) into the words from a buffer made for it, and does not touch them.
  Words produce(Words words, Word seed) const;
};

}  // namespace support

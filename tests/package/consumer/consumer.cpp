// Fills an array with a two-dimensional kernel, looks at one element, and prints its own standard.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <cstdio>
#include <gpuvm.hpp>

constexpr const char* source = R"(
kernel void multiply(global uint* table) {
  const size_t x = get_global_id(0), y = get_global_id(1);
  table[y * get_global_size(0) + x] = x * y;
})";

int main() try {
  const cl::Context context(CL_DEVICE_TYPE_ALL);
  const cl::CommandQueue queue(context);
  const cl::Kernel multiply(cl::Program(context, source, true), "multiply");
  const auto runtime = gpuvm::Runtime::opencl({queue});

  const size_t width = 2048, height = 512;
  gpuvm::Array<cl_uint> table(width * height);
  launch(queue, multiply, {{width, height}}, write(table));
  if (table[300 * width + 7] != 2100) throw std::runtime_error("the value is wrong");

  const auto moved = runtime.count(GPUVM_STAT_DOWNLOAD_BYTES);
  if (moved == 0 || moved > table.size() * sizeof(cl_uint) / 10)
    throw std::runtime_error(std::to_string(moved) + " bytes moved");
  std::printf("%ld\n", __cplusplus);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "consumer: %s\n", error.what());
  return 1;
}

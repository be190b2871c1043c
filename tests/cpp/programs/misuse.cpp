// Compiled with one MISUSE at a time, for the compiler's message.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <gpuvm.hpp>

void misuse(const cl::CommandQueue& queue, const cl::Kernel& kernel, gpuvm::Array<int>& array) {
  launch(queue, kernel, {{64, 32}}, update(array));
#ifdef MISUSE
  MISUSE;
#endif
}

// Reaches the driver without the toolkit, and without gpuvm's own declarations of it.
#pragma once

#include <dlfcn.h>

#include "support/require.h"

namespace support {

// Each argument must have the size that the function expects.
template <class... Arguments>
int try_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

#define CUDA(...) REQUIRE_THAT(support::try_cuda(__VA_ARGS__), ==, 0)

// Calls the driver in the first device's context.
template <class... Arguments>
void cuda_in_context(const char* name, Arguments... arguments) {
  void* context = nullptr;
  CUDA("cuDevicePrimaryCtxRetain", &context, 0);
  CUDA("cuCtxPushCurrent_v2", context);
  CUDA(name, arguments...);
  CUDA("cuCtxPopCurrent_v2", &context);
}

}  // namespace support

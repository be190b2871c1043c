// A program, or a plug-in, that uses CUDA only if the driver has been loaded.
#include <dlfcn.h>

#include "support/require.h"

extern "C" {
[[gnu::weak]] int cuInit(unsigned);
[[gnu::weak]] int cuMemcpyHtoD_v2(unsigned long long, const void*, unsigned long);
[[gnu::weak]] int cuGetProcAddress(const char*, void**, int, unsigned long);
}

extern "C" void run_helper() {
  const bool has_driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  REQUIRE_THAT(cuInit != nullptr, ==, has_driver);
  REQUIRE_THAT(cuMemcpyHtoD_v2 != nullptr, ==, has_driver);
  REQUIRE_THAT(cuGetProcAddress != nullptr, ==, has_driver);
  constexpr int not_initialized = 3;
  if (cuMemcpyHtoD_v2) REQUIRE_THAT(cuMemcpyHtoD_v2(0, &has_driver, 1), ==, not_initialized);
}

#ifdef IS_PROGRAM
int main() { run_helper(); }
#endif

// Round trips through cudaMemcpy. Prints the line of each call, for the test to find in the report.
#include <cstdio>

#include "fake_cudart.h"
#include "rig/cuda_calls.h"
#include "support/words.h"

using namespace support;

#define COPY(call, ...)    \
  cudaMemcpy(__VA_ARGS__); \
  if (round == 0) printf("%s %s %d\n", __func__, call, __LINE__)

int main() {
  constexpr size_t bytes = 4 * MiB;
  void *context = nullptr, *buffer = nullptr;
  CUDA("cuInit", 0U);
  CUDA("cuDevicePrimaryCtxRetain", &context, 0);
  CUDA("cuCtxPushCurrent_v2", context);
  CUDA("cuMemAlloc_v2", &buffer, bytes);
  const Words words = fill(heap_words(bytes), 1);
  for (int round = 0; round < 20; ++round) {
    COPY("cuMemcpyHtoD", buffer, words.data(), bytes, Direction::to_device);
    COPY("cuMemcpyDtoH", words.data(), buffer, bytes, Direction::to_host);
  }
  REQUIRE(holds(words, 1));
}

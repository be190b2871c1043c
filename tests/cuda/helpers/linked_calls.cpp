// A program, or a plug-in, that is linked with -lcuda and never asks the loader for anything.
#include "rig/cuda_types.h"
#include "support/counters.h"
#include "support/words.h"

using namespace support;
using cuda::Address;

extern "C" {
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void**, int);
int cuDevicePrimaryCtxReset_v2(int);
int cuCtxSetCurrent(void*);
int cuMemAlloc_v2(Address*, size_t);
int cuMemsetD8_v2(Address, unsigned char, size_t);
int cuMemcpyHtoD_v2(Address, const void*, size_t);
int cuMemcpyDtoH_v2(void*, Address, size_t);
int cuMemcpyHtoD_v2_ptds(Address, const void*, size_t);
int cuMemcpyDtoHAsync_v2_ptsz(void*, Address, size_t, void*);
int cuGetProcAddress(const char*, void**, int, uint64_t);
}

extern "C" void run_helper() {
  constexpr size_t bytes = 4 * MiB;
  constexpr unsigned rounds = 5;
  void *context = nullptr, *found = nullptr;
  Address buffer = 0;
  if (cuInit(0)) skip("there is no CUDA device");
  REQUIRE(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) &&
          !cuMemAlloc_v2(&buffer, bytes));
  REQUIRE(!cuGetProcAddress("cuMemcpyHtoD", &found, 11030, 0) && found);
  const decltype(&cuMemcpyHtoD_v2) uploads[] = {cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds,
                                                reinterpret_cast<decltype(&cuMemcpyHtoD_v2)>(found)};
  const Words words = fill(heap_words(bytes), 1);
  for (unsigned round = 0; round < rounds; ++round) {
    REQUIRE(!cuMemsetD8_v2(buffer, 0, bytes) && !uploads[round % 3](buffer, words.data(), bytes));
    REQUIRE(round % 2 ? !cuMemcpyDtoH_v2(words.data(), buffer, bytes)
                      : !cuMemcpyDtoHAsync_v2_ptsz(words.data(), buffer, bytes, nullptr));
  }
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 2 * rounds);
  REQUIRE_IF_LAZY(Counters::now().moved(), <, 2 * bytes);
  if (is_preloaded()) REQUIRE_THAT(Counters::now().deferred, >, 0);
  REQUIRE(!cuDevicePrimaryCtxReset_v2(0) && holds(words, 1));
}

#ifdef IS_PROGRAM
int main() { run_helper(); }
#endif

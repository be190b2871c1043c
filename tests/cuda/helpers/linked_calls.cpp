// A program, or a plug-in, that is linked with -lcuda and never asks the loader for anything.
#include <cstdlib>
#include <iterator>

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

namespace {

// As a table of functions does, it keeps the address that its constructor saw.
decltype(&cuMemcpyHtoD_v2) volatile kept_upload = nullptr;

constexpr size_t bytes = 4 * MiB;
constexpr unsigned rounds = 5;

Words make_round_trips() {
  void *context = nullptr, *found = nullptr;
  Address buffer = 0;
  if (cuInit(0)) skip("there is no CUDA device");
  REQUIRE(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) &&
          !cuMemAlloc_v2(&buffer, bytes));
  REQUIRE(!cuGetProcAddress("cuMemcpyHtoD", &found, 11030, 0) && found);
  const decltype(&cuMemcpyHtoD_v2) uploads[] = {cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds, kept_upload,
                                                reinterpret_cast<decltype(&cuMemcpyHtoD_v2)>(found)};
  const Words words = fill(heap_words(bytes), 1);
  for (unsigned round = 0; round < rounds; ++round) {
    REQUIRE(!cuMemsetD8_v2(buffer, 0, bytes) &&
            !uploads[round % std::size(uploads)](buffer, words.data(), bytes));
    REQUIRE(round % 2 ? !cuMemcpyDtoH_v2(words.data(), buffer, bytes)
                      : !cuMemcpyDtoHAsync_v2_ptsz(words.data(), buffer, bytes, nullptr));
  }
  return words;
}

[[gnu::constructor]] void start() {
  kept_upload = cuMemcpyHtoD_v2;
  if (getenv("RUN_IN_CONSTRUCTOR")) REQUIRE(holds(make_round_trips(), 1));
}

}  // namespace

extern "C" void run_helper() {
  const Words words = make_round_trips();
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 2 * rounds);
  REQUIRE_IF_LAZY(Counters::now().moved(), <, 2 * bytes);
  if (is_preloaded()) REQUIRE_THAT(Counters::now().deferred, >, 0);
  REQUIRE(!cuDevicePrimaryCtxReset_v2(0) && holds(words, 1));
}

#ifdef IS_PROGRAM
int main() { run_helper(); }
#endif

// One function for each workload that a report should recognise. With an argument, it then dies of that signal.
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "support/device.h"

using namespace support;

namespace {

constexpr size_t bytes = 4 * MiB;
constexpr int rounds = 20;

// Prints the line, for the test to find in the report.
#define TRANSFER(call, buffer, words)                                                                     \
  REQUIRE_CL(                                                                                             \
      call(device.queue, buffer, CL_TRUE, 0, (words).size_bytes(), (words).data(), 0, nullptr, nullptr)); \
  if (round == 0) printf("%s %s %d\n", __func__, #call, __LINE__)

void never_read(const Device& device, cl_mem buffer, Words words, int round) {
  device.fill(buffer, round);
  TRANSFER(clEnqueueReadBuffer, buffer, words);
}

void unchanged(const Device& device, cl_mem buffer, Words words, int round) {
  TRANSFER(clEnqueueWriteBuffer, buffer, words);
  device.stir(buffer);
}

void round_trip(const Device& device, cl_mem buffer, Words words, int round) {
  TRANSFER(clEnqueueWriteBuffer, buffer, words);
  device.stir(buffer);
  TRANSFER(clEnqueueReadBuffer, buffer, words);
}

void needed(const Device& device, cl_mem buffer, Words words, int round) {
  fill(words, round);
  TRANSFER(clEnqueueWriteBuffer, buffer, words);
  device.stir(buffer);
  TRANSFER(clEnqueueReadBuffer, buffer, words);
  REQUIRE(holds(words, round, 1));
}

void peeked(const Device& device, cl_mem buffer, Words words, int round) {
  device.fill(buffer, round);
  TRANSFER(clEnqueueReadBuffer, buffer, words);
  REQUIRE(words[words.size() / 2] == pattern(words.size() / 2, round));
}

// Always inlined, so that only debug information can name it.
[[gnu::always_inline]] inline void small(const Device& device, cl_mem buffer, Words words, int round) {
  TRANSFER(clEnqueueWriteBuffer, buffer, words.first(16));
}

}  // namespace

int main(int argc, char** argv) {
  const Device device = Device::open();
  cl_mem buffer = device.buffer(bytes);
  for (const auto workload : {never_read, unchanged, round_trip, needed, peeked}) {
    const Words words = fill(heap_words(bytes), 1);
    for (int round = 0; round < rounds; ++round) workload(device, buffer, words, round);
    if (workload != never_read) free(words.data());  // that one is fetched at exit, which is no reading
  }
  const Words words = fill(heap_words(bytes), 1);
  for (int round = 0; round < rounds; ++round) small(device, buffer, words, round);
  device.finish();
  fflush(stdout);
  if (argc > 1) raise(atoi(argv[1]));
}

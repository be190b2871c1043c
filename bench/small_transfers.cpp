// About 10,000 transfers a second, from deep in the stack. recording.py times it.
#include <chrono>

#include "support/device.h"

using namespace support;

namespace {

constexpr int steps = 15'000, depth = 30;

[[gnu::noinline]] void step(const Device& device, cl_mem buffer, Words words, int frames_left) {
  if (frames_left == 0) {
    device.upload(buffer, words);
    device.download(words, buffer);
  } else {
    step(device, buffer, words, frames_left - 1);
  }
  asm volatile("");  // keeps the frame
}

}  // namespace

int main() {
  const Device device = Device::open();
  const Words words = fill(heap_words(4 * KiB), 1);
  cl_mem buffer = device.buffer(words.size_bytes());
  for (int round = 0; round < steps; ++round) {
    step(device, buffer, words, depth);
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(80);
    while (std::chrono::steady_clock::now() < end) continue;
  }
  REQUIRE(holds(words, 1));
}

#include "pool/gpu.h"

#include <algorithm>
#include <atomic>

#include "mock_gpu/discrete.h"
#include "support/status.h"

namespace pool {

Gpu::Gpu(size_t size, cl_command_queue_properties properties) : Scene(mock_gpu::open_discrete()), bytes(size) {
  if (properties) static_cast<Device&>(*this) = with_new_queue(properties);
  REQUIRE_CL(clReleaseMemObject(data));
  data = buffer(size);
}

Gpu Gpu::resized(size_t size) const {
  Gpu other = *this;
  other.data = buffer(other.bytes = size);
  return other;
}

Words Gpu::view(void* memory) const {
  REQUIRE(memory);
  return {static_cast<Word*>(memory), words_in(bytes)};
}

void Gpu::round_trip(Words array) const {
  static std::atomic<Word> seeds = 100;
  const Word seed = ++seeds;
  upload(data, support::fill(array, seed));
  stir(data);
  download(array, data);
  REQUIRE(support::holds(array, seed, 1));
}

void Gpu::frames(unsigned count) const {
  for (; count > 0; --count) {
    const Words array = allocate();
    round_trip(array);
    free(array.data());
  }
}

void Gpu::warm_up() const {
  frames(2);
  const Counters before = Counters::now();
  frames(1);
  REQUIRE_IF_GPUVM(before.since().pinned, >=, bytes);
}

Words Gpu::pinned_block() const {
  warm_up();
  return allocate();
}

Words Gpu::receive(Words array, Word seed) const {
  fill(data, seed);
  download(array, data);
  return array;
}

bool Gpu::sends(ConstWords array, Word seed) const {
  fill(data, ~seed);
  upload(data, array);
  return holds(data, seed);
}

bool on_mock() { return !getenv("GPUVM_TEST_PLATFORM"); }

bool is_block(const void* memory) {
  return memory && reinterpret_cast<uintptr_t>(memory) % huge_page_bytes == 0;
}

size_t resident_bytes() { return status_bytes("RssAnon:"); }

bool is_zero(ConstWords array) {
  const Word* const first = array.data();
  return array.empty() || (*first == 0 && std::equal(first, first + array.size() - 1, first + 1));
}

}  // namespace pool

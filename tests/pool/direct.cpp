#include "pool/direct.h"

#include <sys/mman.h>

#include <atomic>

namespace pool {

static std::atomic<size_t> commands = 0;

Gpu direct_gpu(size_t bytes, cl_command_queue_properties properties) {
  const Gpu gpu(bytes, properties);
  const Words array = heap_words(MiB);
  gpu.download(array, gpu.data);
  free(array.data());
  return gpu;
}

Words shared_words(size_t bytes) {
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  return {static_cast<Word*>(pages), words_in(bytes)};
}

Words direct_block(const Gpu& gpu) {
  const Words block = gpu.pinned_block();
  for (unsigned step = 0; step < 3; ++step) gpu.round_trip(block);
  return block;
}

Commands::Commands() : before_(commands) {
  controls().fails = [](mock_gpu::Call call) { return commands += call == mock_gpu::transfer, false; };
}

size_t Commands::since() const { return commands - before_; }

void Commands::require_staged(size_t bytes) const {
  REQUIRE_IF_MOCK(since(), >=, bytes / huge_page_bytes);
  REQUIRE_IF_GPUVM(counted_.since().moved(), ==, bytes);
  REQUIRE_THAT(counted_.since().deferred, ==, 0);
}

}  // namespace pool

#include "memory/record_pool.h"

#include "os/pages.h"
#include "os/sandbox.h"

namespace gpuvm {
namespace {

constexpr size_t cache_line = 64;

struct Chunk {
  std::atomic<size_t> used;
  alignas(cache_line) std::array<char, 4 * MiB - cache_line> bytes;
};

constinit Chunk first{};
constinit std::atomic<Chunk*> current = &first;

}  // namespace

void* allocate_record(size_t bytes) {
  bytes = align_up(bytes, cache_line);
  for (Chunk* chunk = current;; chunk = current) {
    const size_t offset = chunk->used.fetch_add(bytes);
    if (offset + bytes <= chunk->bytes.size()) return &chunk->bytes[offset];
    auto* fresh = static_cast<Chunk*>(os::sandboxed ? nullptr : os::map(sizeof(Chunk)));
    if (!fresh) return nullptr;
    if (!current.compare_exchange_strong(chunk, fresh)) os::unmap(Range::of(fresh, sizeof(Chunk)));
  }
}

}  // namespace gpuvm

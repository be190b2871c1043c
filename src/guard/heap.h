// What the guards of the malloc family do, for the guards of an allocator's own functions to share.
#pragma once

#include "guard/call.h"
#include "memory/block_pool.h"
#include "memory/heap_blocks.h"

namespace gpuvm::guard {

// Lets the malloc family hand out blocks of the pool. The process's calls of free are known to reach the
// guards.
void open_pool_to_heap();

// For an allocator whose exports are about to lead to guards: its functions, as they are now.
void adopt_allocator(Function memalign, Function free, Function malloc_usable_size);

namespace heap {

// What a call asks for. Its alignment may be one that the allocator will refuse.
struct Request {
  size_t bytes;
  uint32_t alignment = 1;  // so that it fits in two registers
  Contents contents = Contents::any;
};

inline size_t product(size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

inline Request aligned(size_t alignment, size_t bytes) {
  return {bytes, static_cast<uint32_t>(std::min<size_t>(alignment, UINT32_MAX))};
}
inline Request zeroed(size_t count, size_t size) { return {product(count, size), 1, Contents::zeroes}; }
inline Request unpooled(size_t bytes) { return {bytes, 0}; }

inline bool is_large(size_t bytes) { return bytes >= HeapBlocks::smallest; }

// Each passes a, b and c to the symbol's function, which must not throw. The block that one frees or resizes
// is a, and allocate_into stores its own there.
Word allocate(Word a, Word b, Word c, Symbol& symbol, Request request);
Word allocate_into(Word a, Word b, Word c, Symbol& symbol, Request request);
Word deallocate(Word a, Word b, Word c, Symbol& symbol, Request);
Word resize(Word a, Word b, Word c, Symbol& symbol, Request request);
Word inspect(Word a, Word b, Word c, Symbol& symbol, Request);  // it only takes the allocator's locks

}  // namespace heap
}  // namespace gpuvm::guard

// The malloc family. Until the runtime is in use, a small block costs a few compares and a jump.
#include "guard/heap.h"

#include <bit>
#include <cstring>
#include <utility>

#include "guard/probes.h"
#include "memory/host_room.h"
#include "memory/provenance.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "os/objects.h"
#include "os/symbols.h"
#include "signals/postpone.h"

namespace gpuvm::guard {

using namespace heap;

namespace {

GPUVM_SYMBOL(symbol_malloc, "malloc", no_number, nullptr);
GPUVM_SYMBOL(symbol_free, "free", no_number, nullptr);
GPUVM_SYMBOL(makes_blocks, "memalign", no_number, nullptr);
GPUVM_SYMBOL(frees_blocks, "free", no_number, nullptr);
GPUVM_SYMBOL(usable_size, "malloc_usable_size", no_number, nullptr);

// Without the variadic calling convention, and without arguments on the stack, a call can be a jump.
using Short = Word (*)(Word, Word, Word);

[[gnu::always_inline]] inline Word call(Symbol& symbol, Word a, Word b, Word c) {
  // A wrapper behind gpuvm comes back through __libc_malloc and its like, perhaps with a lock held.
  if (InAllocator::active() && symbol.name[0] == '_') return reinterpret_cast<Short>(symbol.next())(a, b, c);
  const InAllocator handlers_wait;
  return reinterpret_cast<Short>(symbol.next())(a, b, c);
}

// The bytes of a block in which arrays may lie.
Range extent(Word block, Range recorded) {
  if (!block || !runtime_in_use) return {};
  return linked_array_count == 0 ? recorded : bytes_at(block, call(usable_size, block, 0, 0));
}

// Shadows yield before an allocation fails.
Word call_for_block(Symbol& symbol, Word a, Word b, Word c, size_t bytes) {
  return with_host_room(
      bytes, [&] { return call(symbol, a, b, c); }, [](Word block) { return !block; });
}

constinit std::atomic<bool> pool_serves_heap = false, pool_is_libcs = false;
constinit bool has_adopted_allocator = false;

// Beside another allocator, libc's own functions still serve a library that is bound deeply.
Request of_libc(Request request) { return pool_is_libcs ? request : unpooled(request.bytes); }

// libc maps a large block afresh, and its header gives the mapping an identity. Other allocators reuse small
// pages and write nothing. A touch inside the block would cost it a huge page.
void* new_block(size_t alignment, size_t bytes) {
  if (!has_adopted_allocator) return as_pointer(call(makes_blocks, alignment, bytes, 0));
  const Word block = call(makes_blocks, alignment, bytes + 1, 0);
  if (!block) return nullptr;
  if (bytes >= os::huge_page_size) discard_block_pages(bytes_at(block, bytes));
  *as_pointer<volatile char>(block + bytes) = 0;
  return as_pointer(block);
}

constexpr BlockSource heap_source{new_block, [](Range pages) { call(frees_blocks, pages.begin, 0, 0); }};

// rallocx and mi_recalloc rely on calloc to have cleared all the usable bytes. Linux silently keeps a
// part of a reserved huge page.
void clear_slack(Range block) {
  const Range slack{block.end, block.begin + call(usable_size, block.begin, 0, 0)};
  const Range whole = slack.inner(os::page_size());
  const bool is_discarded = !whole.empty() && discard_block_pages(whole) &&
                            os::resident(os::page_at(whole.end - 1)) == os::Resident::none;
  for (const Range rest : slack.around(is_discarded ? whole : Range{}))
    if (!rest.empty()) memset(rest.data(), 0, rest.size());
}

// An allocator that wraps libc's comes back for its memory.
[[gnu::noinline]] Word from_pool(Request request) {
  if (!pool_serves_heap || InAllocator::active() || !std::has_single_bit(request.alignment)) return 0;
  const Range block = take_block(heap_source, request.bytes, request.alignment, request.contents);
  if (block.empty()) return 0;
  if (has_adopted_allocator && request.contents == Contents::zeroes) clear_slack(block);
  record_heap_block(block);
  return block.begin;
}

// Whether the pool has it now. Else it has no arrays, and is the allocator's.
[[gnu::noinline]] bool to_pool(Range block) {
  drop_arrays(block);
  if (!is_tracked(block)) return recycle_block(block);
  forget_blocks(block);  // it is still linked
  return false;
}

[[gnu::noinline]] Word allocate_plain(Word bytes) { return allocate(bytes, 0, 0, symbol_malloc, {bytes}); }

// All that a small block needs once the runtime is in use. Each further branch costs a busy program a percent.
[[gnu::noinline]] Word allocate_small(Word bytes, Word (*next)(Word)) {
  const Word block = (InAllocator(), next(bytes));
  return __builtin_expect(block != 0, true) ? block : allocate_plain(bytes);
}

[[gnu::noinline]] Word deallocate_small(Word block, Word (*next)(Word)) { return InAllocator(), next(block); }

}  // namespace

[[gnu::noinline, gnu::flatten]] Word heap::allocate(Word a, Word b, Word c, Symbol& symbol, Request request) {
  const size_t bytes = request.bytes;
  if (const Word pooled = bytes >= smallest_block ? from_pool(request) : 0) return pooled;
  const Word block = call_for_block(symbol, a, b, c, bytes);
  if (block && is_large(bytes)) record_heap_block(bytes_at(block, bytes));
  return block;
}

[[gnu::noinline, gnu::flatten]] Word heap::allocate_into(Word a, Word b, Word c, Symbol& symbol,
                                                         Request request) {
  const size_t bytes = request.bytes;
  if (const Word pooled = bytes >= smallest_block && b >= sizeof(void*) ? from_pool(request) : 0)
    return *as_pointer<Word>(a) = pooled, 0;
  const Word error = with_host_room(
      bytes, [&] { return call(symbol, a, b, c); }, [](Word result) { return as_int(result) == ENOMEM; });
  if (as_int(error) == 0 && is_large(bytes)) record_heap_block(bytes_at(*as_pointer<Word>(a), bytes));
  return error;
}

[[gnu::noinline]] Word heap::deallocate(Word block, Word b, Word c, Symbol& symbol, Request) {
  if (heap_blocks.may_start_at(block) || linked_array_count != 0) {
    if (while_freeing) std::exchange(while_freeing, nullptr)();
    const Range recorded = heap_blocks.erase(block);
    if (const Range pooled = block_at(block); !pooled.empty() && to_pool(pooled)) return 0;
    if (const Range dying = extent(block, recorded); !dying.empty()) drop(dying);
  }
  return call(symbol, block, b, c);
}

[[gnu::noinline]] Word heap::inspect(Word a, Word b, Word c, Symbol& symbol, Request) {
  return call(symbol, a, b, c);
}

[[gnu::noinline, gnu::flatten]] Word heap::resize(Word block, Word b, Word c, Symbol& symbol, Request request) {
  const size_t bytes = request.bytes;
  if (bytes == 0) {
    if (has_adopted_allocator) forget_blocks(block_at(block));  // it may return a new block, not null
    return deallocate(block, b, c, symbol, request);
  }
  const Range before = heap_blocks.erase(block);
  if (const Range moving = extent(block, before); !moving.empty()) release(moving);
  const Word resized = call_for_block(symbol, block, b, c, bytes);
  if (!resized) {
    if (!before.empty()) heap_blocks.insert(before);
  } else if (is_large(bytes)) {
    if (resized == block && !before.empty())
      heap_blocks.insert(bytes_at(block, bytes));  // what was excluded stays so
    else
      record_heap_block(bytes_at(resized, bytes));
  }
  return resized;
}

// A replacement for malloc need not have a memalign of its own.
void open_pool_to_heap() {
  const auto home_of = [](Symbol& symbol) {
    return os::wait_for_object_at(reinterpret_cast<Address>(symbol.next())).segments.data();
  };
  pool_serves_heap = home_of(makes_blocks) == home_of(frees_blocks);
  pool_is_libcs = reinterpret_cast<void*>(frees_blocks.next()) == os::libc_symbol("free");
}

void adopt_allocator(Function memalign, Function free, Function malloc_usable_size) {
  symbol_malloc.next(), symbol_free.next();  // or each call would pass two guards
  makes_blocks.address = memalign;
  frees_blocks.address = free;
  usable_size.address = malloc_usable_size;
  has_adopted_allocator = true;
}

// These have no version: calls that were linked to another allocator must come here too.
[[gnu::visibility("default")]] Word guarded_malloc(Word) asm("malloc");
Word guarded_malloc(Word bytes) {
  const auto next = reinterpret_cast<Word (*)(Word)>(symbol_malloc.known());
  if (__builtin_expect(!next || is_large(bytes), false)) return allocate_plain(bytes);
  return runtime_in_use ? allocate_small(bytes, next) : next(bytes);
}

[[gnu::visibility("default")]] Word guarded_free(Word) asm("free");
Word guarded_free(Word block) {
  const auto next = reinterpret_cast<Word (*)(Word)>(symbol_free.known());
  if (__builtin_expect(!next || heap_blocks.may_start_at(block) || linked_array_count != 0, false))
    return deallocate(block, 0, 0, symbol_free, {0});
  return runtime_in_use ? deallocate_small(block, next) : next(block);
}

#define HEAP_GUARD(name, asked, matters, guard)                                    \
  GPUVM_SYMBOL(symbol_##name, #name, no_number, nullptr);                          \
  [[gnu::visibility("default")]] Word guarded_##name(Word, Word, Word) asm(#name); \
  Word guarded_##name(Word a, Word b, Word c) {                                    \
    const Request request{asked};                                                  \
    const Function next = symbol_##name.known();                                   \
    if (__builtin_expect(!next || runtime_in_use || (matters), false))             \
      return guard(a, b, c, symbol_##name, request);                               \
    return reinterpret_cast<Short>(next)(a, b, c);                                 \
  }                                                                                \
  static_assert(true)
#define ALLOCATES(name, asked) HEAP_GUARD(name, asked, is_large(request.bytes), allocate)
#define RESIZES(name, size) \
  HEAP_GUARD(name, size, is_large(request.bytes) || heap_blocks.may_start_at(a), resize)
#define LOCKS(name) HEAP_GUARD(name, 0, false, inspect)

ALLOCATES(__libc_malloc, of_libc({a}));
ALLOCATES(calloc, zeroed(a, b));
ALLOCATES(__libc_calloc, of_libc(zeroed(a, b)));
ALLOCATES(aligned_alloc, aligned(a, b));
ALLOCATES(memalign, aligned(a, b));
ALLOCATES(__libc_memalign, of_libc(aligned(a, b)));
ALLOCATES(valloc, a);
ALLOCATES(__libc_valloc, of_libc({a}));
ALLOCATES(pvalloc, a);
ALLOCATES(__libc_pvalloc, of_libc({a}));
HEAP_GUARD(posix_memalign, aligned(b, c), is_large(request.bytes), allocate_into);
RESIZES(realloc, b);
RESIZES(__libc_realloc, b);
RESIZES(reallocarray, product(b, c));
HEAP_GUARD(__libc_free, 0, heap_blocks.may_start_at(a), deallocate);
LOCKS(malloc_trim);
LOCKS(mallinfo);
LOCKS(__libc_mallinfo);
LOCKS(mallinfo2);
LOCKS(mallopt);
LOCKS(__libc_mallopt);
LOCKS(malloc_stats);
LOCKS(malloc_info);

// Binaries from before glibc 2.26 call this.
GPUVM_EXPORT(cfree, (Word block)) { return guarded_free(block); }

}  // namespace gpuvm::guard

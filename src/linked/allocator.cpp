#include "linked/allocator.h"

#include <pthread.h>

#include "linked/lookup.h"
#include "memory/block_pool.h"
#include "memory/release.h"
#include "os/range_map.h"

namespace gpuvm::linked {
namespace {

constinit os::Mutex mutex(os::Rank::start);
constinit os::RangeMap allocations;  // the bytes that were asked for, and the end of the pages

constexpr BlockSource own_mappings{
    [](size_t alignment, size_t bytes) -> void* { return os::map_aligned(alignment, bytes).data(); },
    os::unmap};

// Protecting huge pages costs a hundredth of what small ones do.
Range map_pages(size_t bytes) {
  if (bytes >= SIZE_MAX / 2) return {};
  if (const Range block = take_block(own_mappings, bytes, 1, Contents::zeroes); !block.empty()) return block;
  const Range pages = os::map_aligned(os::page_size_for(bytes), align_up(bytes, os::page_size()));
  if (bytes >= os::huge_page_size) os::prefer_huge_pages(pages);
  return pages;
}

void free_pages(Range pages) {
  if (!recycle_block(pages)) os::unmap(pages);
}

// A child must not inherit the map in the middle of a change.
void watch_forks() {
  static constinit std::atomic<bool> watching = false;
  const auto unlock = [] { mutex.unlock(); };
  if (!watching.exchange(true)) pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

bool remember(Range bytes, Range pages) {
  watch_forks();
  const os::Locked locked(mutex);
  return allocations.insert({bytes, pages.end});
}

Range pages_at(const void* pointer) {
  const auto entry = allocations.first_in(byte_at(pointer));
  return entry && entry->range.begin == address_of(pointer) ? Range{entry->range.begin, entry->value} : Range{};
}

bool forget(Range pages) {
  const os::Locked locked(mutex);
  const auto entry = allocations.first_in(pages);
  if (!entry || pages_at(pages.data()) != pages) return false;
  allocations.erase(entry->range);
  return true;
}

}  // namespace

bool is_allocated(Range bytes) {
  const auto entry = allocations.first_in(bytes);
  return entry && entry->range.contains(bytes);
}

Range with_padding(Range bytes) {
  const auto entry = allocations.first_in({bytes.end - 1, bytes.end});
  if (entry && entry->range.end == bytes.end) bytes.end = align_up(bytes.end, os::page_size());
  return bytes;
}

}  // namespace gpuvm::linked

using namespace gpuvm;
using namespace gpuvm::linked;

void* gpuvm_alloc(size_t nbytes) {
  if (nbytes == 0) {
    fail(GPUVM_EARG, "the size is zero");
    return nullptr;
  }
  const Range pages = map_pages(nbytes);
  if (!pages.empty() && remember(Range::of(pages.data(), nbytes), pages)) return pages.data();
  if (!pages.empty()) free_pages(pages);
  fail(GPUVM_ESALLOC, "the system has no memory for an array of that size");
  return nullptr;
}

int gpuvm_free(void* ptr) {
  if (!ptr) return 0;
  const Range pages = pages_at(ptr);
  bool in_use = false;
  for_each_array(pages, [&](LockedArray& array) { in_use |= array->linked && as_linked(*array).in_use(); });
  if (in_use) return fail(GPUVM_ESTATE, "a kernel's use of the array is still open");
  if (pages.empty() || !forget(pages))
    return fail(GPUVM_EHOSTPTR, "the address is not from gpuvm_alloc, or is freed already");
  drop_arrays(pages);
  for_each_array(pages, [](LockedArray& array) {
    if (array->linked) remove_links(array, GPUVM_ALL_DEVICES, OnlyCopy::discard);
  });
  free_pages(pages);
  return 0;
}

#include "linked/allocator.h"

#include <pthread.h>

#include "linked/lookup.h"
#include "memory/release.h"
#include "os/range_map.h"

namespace gpuvm::linked {
namespace {

constinit os::Mutex mutex(os::Rank::start);
constinit os::RangeMap allocations;  // the bytes that were asked for

// Protecting huge pages costs a hundredth of what small ones do.
Range map_pages(size_t bytes) {
  const size_t alignment = bytes >= os::huge_page_size ? os::huge_page_size : os::page_size();
  const size_t needed = align_up(bytes, os::page_size());
  const size_t slack = alignment - os::page_size();
  void* memory = bytes < SIZE_MAX / 2 ? os::map(needed + slack) : nullptr;
  if (!memory) return {};
  const Address begin = align_up(address_of(memory), alignment);
  const Range pages{begin, begin + needed};
  for (const Range rest : Range::of(memory, needed + slack).around(pages))
    if (!rest.empty()) os::unmap(rest);
  if (slack) os::prefer_huge_pages(pages);
  return pages;
}

// A child must not inherit the map in the middle of a change.
void watch_forks() {
  static constinit std::atomic<bool> watching = false;
  const auto unlock = [] { mutex.unlock(); };
  if (!watching.exchange(true)) pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

bool remember(Range bytes) {
  watch_forks();
  const os::Locked locked(mutex);
  return allocations.insert({bytes});
}

Range allocation_at(const void* pointer) {
  const auto entry = allocations.first_in(byte_at(pointer));
  return entry && entry->range.begin == address_of(pointer) ? entry->range : Range{};
}

bool forget(Range bytes) {
  const os::Locked locked(mutex);
  if (allocation_at(bytes.data()) != bytes) return false;
  allocations.erase(bytes);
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
  if (!pages.empty() && remember(Range::of(pages.data(), nbytes))) return pages.data();
  if (!pages.empty()) os::unmap(pages);
  fail(GPUVM_ESALLOC, "the system has no memory for an array of that size");
  return nullptr;
}

int gpuvm_free(void* ptr) {
  if (!ptr) return 0;
  const Range bytes = allocation_at(ptr);
  const Range pages = bytes.outer(os::page_size());
  bool in_use = false;
  for_each_array(pages, [&](LockedArray& array) { in_use |= array->linked && as_linked(*array).in_use(); });
  if (in_use) return fail(GPUVM_ESTATE, "a kernel's use of the array is still open");
  if (bytes.empty() || !forget(bytes))
    return fail(GPUVM_EHOSTPTR, "the address is not from gpuvm_alloc, or is freed already");
  drop(pages);
  for_each_array(pages, [](LockedArray& array) {
    if (array->linked) remove_links(array, GPUVM_ALL_DEVICES, OnlyCopy::discard);
  });
  os::unmap(pages);
  return 0;
}

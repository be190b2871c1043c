#include "memory/settle.h"

#include <cerrno>

#include "memory/device_cache.h"
#include "memory/faults.h"
#include "memory/pin.h"

namespace gpuvm {
namespace {

// A hint holds page numbers, counted from the array's first page, in the halves of one word.
uint64_t pack(Range pages, Address first_page) {
  const size_t page = os::page_size();
  const size_t end = (pages.end - first_page) / page;
  return pages.empty() || end > UINT32_MAX ? 0 : (pages.begin - first_page) / page << 32 | end;
}

Range unpack(uint64_t hint, Address first_page) {
  const size_t page = os::page_size();
  return {first_page + (hint >> 32) * page, first_page + (hint & UINT32_MAX) * page};
}

// Leaves a hint if it is.
bool is_open(Range bytes, Access access) {
  const LockedArray array = LockedArray::find(bytes);
  if (!array) return true;
  const auto is_closed = [&](Run run) { return run.protection() < protection_for(access); };
  if (!array->runs.hull_where(bytes, is_closed).empty()) return false;
  const Range open = array->runs.open_around(bytes.begin, protection_for(access));
  array->open_pages[static_cast<size_t>(access)] = pack(open, array->pages().begin);
  return true;
}

void stop_protecting(Range bytes, Range dying_pages) {
  if (!any_arrays()) return;
  const int saved_errno = errno;
  for_each_array(bytes, [&](LockedArray& array) {
    ++array->generation;
    forget_vanished_pages(*array);
    discard_copies(*array, dying_pages);
    if (!array->linked) return untrack(array, OnlyCopy::fetch);
    to_host(*array, array->pages(), Access::write);
    unpin(*array);
    array->unwatched = array->writing;
  });
  errno = saved_errno;
}

void open_bytes(Range bytes, Access access, Reach reach) {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // between the caller's claim and the look at the hints
  if (!any_arrays()) return;
  while (const std::optional<ArrayEntry> entry = find_array(bytes)) {
    const Range pages = entry->bytes.inner(os::page_size());
    const Range needed = bytes.clip(pages);
    const uint64_t hint = entry->array->open_pages[static_cast<size_t>(access)];
    if (!needed.empty() && !unpack(hint, pages.begin).contains(needed))
      while (!is_open(needed, access)) open_by_worker(needed, access, reach);
    bytes.begin = entry->bytes.end;
  }
}

}  // namespace

void settle(Range bytes, Access access) { open_bytes(bytes, access, Reach::ahead); }

void settle_exactly(Range bytes, Access access) { open_bytes(bytes, access, Reach::exact); }

bool is_tracked(Range bytes) { return any_arrays() && find_array(bytes); }

void release(Range bytes) { stop_protecting(bytes, {}); }

void drop(Range bytes) {
  if (is_tracked(bytes)) stop_protecting(bytes, bytes.inner(os::page_size()));
}

}  // namespace gpuvm

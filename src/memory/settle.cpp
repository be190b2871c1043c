#include "memory/settle.h"

#include <cerrno>

#include "memory/faults.h"
#include "memory/registry.h"
#include "signals/own_stack.h"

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
bool look_if_open(Range bytes, Access access) {
  const LockedArray array(bytes);
  if (!array) return true;
  const auto is_closed = [&](Run run) { return run.protection() < protection_for(access); };
  if (!array->runs.hull_where(bytes, is_closed).empty()) return false;
  const Range open = array->runs.open_around(bytes.begin, protection_for(access));
  array->open_pages[static_cast<size_t>(access)] = pack(open, array->pages().begin);
  return true;
}

// The caller may be a fibre with a small stack.
bool is_open(Range bytes, Access access) {
  bool open = false;
  own_stack::run([&] { open = look_if_open(bytes, access); });
  return open;
}

void open_bytes(Range bytes, Access access, Reach reach) {
  // Between the caller's RangesInUse and the look at the hints.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!any_arrays()) return;
  for_each_entry(bytes, [&](const ArrayEntry& entry) {
    const Range pages = entry.bytes.inner(os::page_size());
    const Range needed = bytes.clip(pages);
    const uint64_t hint = entry.array->open_pages[static_cast<size_t>(access)];
    if (!needed.empty() && !unpack(hint, pages.begin).contains(needed))
      while (!is_open(needed, access)) open_by_worker(entry.array->sites, needed, access, reach);
  });
}

}  // namespace

void settle(Range bytes, Access access) { open_bytes(bytes, access, Reach::ahead); }

void settle_exactly(Range bytes, Access access) { open_bytes(bytes, access, Reach::exact); }

}  // namespace gpuvm

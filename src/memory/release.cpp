#include "memory/release.h"

#include <cerrno>

#include "memory/array_pins.h"
#include "memory/block_pool.h"
#include "memory/device_cache.h"
#include "signals/own_stack.h"

namespace gpuvm {
namespace {

void stop_protecting(Range bytes, Range dying_pages) {
  if (!is_tracked(bytes)) return;
  const int saved_errno = errno;
  const auto give_back = [&](LockedArray& array) {
    ++array->generation;
    forget_vanished_pages(*array);
    discard_copies(*array, dying_pages);
    if (!array->linked) return untrack(array);
    to_host(*array, array->pages(), Access::write);
    unpin(*array);
    array->on_release();
  };
  own_stack::run([&] {  // the caller may be a small fibre
    for_each_entry(bytes, [&](const ArrayEntry& entry) { await_downloads(entry.array, dying_pages); });
    for_each_array(bytes, give_back);
  });
  errno = saved_errno;
}

}  // namespace

// The blocks go first, so that the arrays' pins are their own.
void release(Range bytes) {
  forget_blocks(bytes);
  stop_protecting(bytes, {});
}

void drop(Range bytes) {
  forget_blocks(bytes);
  stop_protecting(bytes, bytes.inner(os::page_size()));
}

void drop_arrays(Range pages) { stop_protecting(pages, pages); }

}  // namespace gpuvm

#include "memory/pin.h"

#include "device/transfer.h"
#include "memory/coherence.h"
#include "memory/faults.h"
#include "memory/registry.h"
#include "os/settings.h"

namespace gpuvm {
namespace {

constexpr size_t min_pinned_array = 256 * KiB;

constinit std::atomic<bool> ever_pinned = false;

// That a driver fills pinned pages without the processor is not promised, so every pin is tried: a
// page goes to the device, and must come back while it has no access.
bool fills_protected_page(Device& device, Range page) {
  Buffer* scratch = device.allocate(page.size());
  if (!scratch) return false;
  bool filled = false;
  if (transfer(*scratch, Direction::upload, 0, page, true)) {
    const TouchDetector detector(page);
    filled =
        detector.untouched() && transfer(*scratch, Direction::download, 0, page, true) && detector.untouched();
  }
  scratch->destroy();
  return filled;
}

// Pinning and unpinning cost about what two staged transfers do.
bool is_hot(const Array& array, const Device& device) {
  return array.bytes.size() >= min_pinned_array && array.moved_unpinned >= array.bytes.size() / 2 * 5 &&
         !device.shares_host_memory && device.pin_credit > 0;
}

// Only writable pages can be pinned, and making them so must not throw away a copy that still has a use.
bool make_writable(Array& array, Range overwritten) {
  const auto in_the_way = [&](Run run) {
    return !(run.copies & host_copy) || (run.copies != host_copy && !overwritten.contains(run.pages));
  };
  if (!array.runs.hull_where(array.pages(), in_the_way).empty()) return false;
  to_host(array, array.pages(), Access::write);
  return true;
}

void give_up(Array& array) {
  --array.pin.device->pin_credit;
  array.unpin();
}

void pin(Array& array, Device& device) {
  array.moved_unpinned = 0;
  if (Pin::total_bytes + array.bytes.size() > settings.pin_budget) return;
  array.unpin();
  ever_pinned = true;
  array.pin.device = &device;
  if (const BorrowedQueue queue(device); queue) array.pin.whole = device.pin(*queue, array.bytes);
  if (!array.pin.whole) return give_up(array);
  if ((Pin::total_bytes += array.bytes.size()) > settings.pin_budget)
    array.unpin();  // another thread was quicker
}

// The trial rewrites a page, and so could undo another thread's write: it uses one that is being overwritten.
void prove(Array& array, Range overwritten) {
  const Range page = overwritten.clip(Range::of(overwritten.data(), os::page_size()));
  if (page.empty() || !(array.runs.at(page.begin).copies & host_copy)) return;
  if (protectable(array, page, Access::read).pages != page) return;
  to_host(array, page, Access::write);
  array.pin.proven = fills_protected_page(*array.pin.device, page);
  if (array.pin.proven)
    array.pin.device->pin_credit = 8;
  else
    give_up(array);
}

}  // namespace

void pin_if_hot(Array& array, Device& device, Range overwritten) {
  if (!array.pin.whole && is_hot(array, device) && may_protect() && make_writable(array, overwritten))
    pin(array, device);
  if (array.is_pinned_by(device) && !array.pin.proven) prove(array, overwritten);
}

void pin_edges_if_hot(Array& array, Device& device) {
  constexpr unsigned often = 4;
  if (array.pin.device || array.was_overrun || device.shares_host_memory || !settings.pin_budget ||
      ++array.edge_downloads < often)
    return;
  const BorrowedQueue queue(device);
  ever_pinned = true;
  array.pin.device = &device;
  for (const Range edge : array.bytes.around(array.pages()))
    if (void* pin = queue && !edge.empty() ? device.pin(*queue, edge) : nullptr) array.pin.edges.push_back(pin);
}

void unpin_if_overrun(Range bytes) {
  const Range first_byte = bytes.clip(Range::of(bytes.data(), 1));
  const std::optional<ArrayEntry> entry = ever_pinned ? find_array(first_byte) : std::nullopt;
  if (!entry) return;
  const Address edge_end = entry->bytes.inner(os::page_size()).begin;
  const bool leaves_array = bytes.end > entry->bytes.end;
  const bool leaves_edge = !entry->linked && bytes.begin < edge_end && edge_end < bytes.end;
  if (!leaves_array && !leaves_edge) return;
  const LockedArray array(first_byte);
  if (!array || !array->pin.device || (array->pin.whole && !leaves_array)) return;
  array->unpin();
  array->was_overrun = true;
}

}  // namespace gpuvm

#include "memory/array_pins.h"

#include "memory/block_pool.h"
#include "memory/coherence.h"
#include "memory/pending_io.h"
#include "memory/ranges_in_use.h"
#include "os/process.h"

namespace gpuvm {
namespace {

constexpr size_t min_pinned_array = 192 * KiB, min_large_array = 8 * MiB;

// Pinning a large array costs less than the driver's staging does once, and a block's pin serves every array
// that follows. For the very largest, gpuvm's own staging is cheaper still.
bool pays_at_once(Range pages) {
  return lies_in_block(pages) || (pages.size() >= min_large_array && pages.size() <= 256 * MiB);
}

size_t bytes_to_send(const Array& array, const Device& device, Range pages) {
  const Replica* const replica = array.replica_on(device);
  size_t bytes = 0;
  for (const Run run : array.runs.in(pages))
    if (run.copies & host_copy && !(replica && run.copies & replica->bit)) bytes += run.pages.size();
  return bytes;
}

// Pages that were never written take no memory until they are pinned.
bool looks_unwritten(const Array& array) {
  constexpr size_t samples = 8;
  size_t blank = 0;
  for (size_t sample = 0; sample < samples; ++sample) {
    const Range page = os::sample_page(array.pages(), sample, samples);
    if (array.runs.at(page.begin).copies & host_copy && !*page.data() &&
        memcmp(page.data(), page.data() + 1, page.size() - 1) == 0)
      ++blank;
  }
  return blank > samples / 2;
}

// A result may never be fetched, so it has to show that first.
bool pays(const Array& array, size_t moving, Move move) {
  const Range pages = array.pages();
  if (array.moved_unpinned + moving >= pages.size() / 2 * (pages.size() >= min_large_array ? 3 : 7))
    return true;
  if (move == Move::deferred_download) return lies_in_block(pages) && os::resident(pages) == os::Resident::all;
  return moving >= pages.size() / 2 && pays_at_once(pages);
}

void pin_array(Array& array, Device& device) {
  constexpr unsigned most_failures = 2;  // its pages may lie in several mappings, or in a shared one
  const Range pages = array.pages();
  // Asking `protectable` ends all reading ahead.
  if (!pending_io::busy_part(pages).empty() || !part_in_use(pages, Access::read).empty() ||
      protectable(array, pages, Access::read).pages != pages)
    return;
  array.moved_unpinned = 0;
  retire_pins(pages);
  if (!close_for_now(array)) return;
  pin(device, pages, array.runs.all_host() ? os::Protection::read_write : os::Protection::none);
  reopen(array);
  array.pinnable = any_pin(pages) || ++array.failed_pins < most_failures;
}

}  // namespace

void pin_if_worthwhile(Array& array, Device& device, Range pages, Move move) {
  const Range all = array.pages();
  if (!array.pinnable || all.size() < min_pinned_array || device.shares_host_memory || !pin_budget()) return;
  const size_t moving = move == Move::upload     ? bytes_to_send(array, device, pages)
                        : move == Move::download ? pages.size()
                                                 : 0;
  // Pins commit memory, and so do blocks that are made ahead.
  if (move == Move::upload && (moving == 0 || looks_unwritten(array))) return;
  note_block_use(all, device, moving);
  if (const PinInUse own(device, all); own ? own.get().pages.contains(all) : any_pin(all)) return;
  if (level != Level::lazy) return;  // pinning would take the pages away for a moment
  // Where no guard sees them, other threads' system calls may be reading what an upload only reads.
  if (!guards_are_live && (move == Move::upload || !pages.contains(all))) return;
  if (pays(array, moving, move) && can_pin(device, all.size())) pin_array(array, device);
}

void pin_for_scan(Array& array, Range ahead) {
  constexpr size_t telling_share = 128;
  const Range all = array.pages();
  if (!array.pinnable || !guards_are_live || all.size() < min_pinned_array ||
      ahead.size() < all.size() / telling_share || !pays_at_once(all) || any_pin(all))
    return;
  const Copies copies = array.runs.at(ahead.begin).copies;
  if (copies & host_copy) return;
  Device& device = source_of(array, copies).device();
  if (!can_pin(device, all.size())) return;
  FaultHistory history = std::move(array.faults);
  pin_array(array, device);
  array.faults = std::move(history);
}

void unpin(Array& array) {
  array.edge_pins.undo();
  if (!lies_in_block(array.pages())) retire_pins(array.pages());
}

}  // namespace gpuvm

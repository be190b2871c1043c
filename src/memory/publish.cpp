#include "memory/publish.h"

#include <optional>

#include "memory/reserve.h"
#include "os/headroom.h"
#include "os/settings.h"
#include "os/thread.h"
#include "os/world.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

constexpr size_t max_stop_batch = 16 * MiB;
constexpr unsigned most_attempts = 8;

Range first_pages(Range pages, size_t bytes) { return pages.clip(Range::of(pages.data(), bytes)); }
Range first_half(Range pages) { return first_pages(pages, align_up(pages.size() / 2, os::page_size())); }

// These two return room for as many of the first pages as fit under a cap on the address space, or nothing.
Range map_staging(Range pages) {
  const RoomForDriver room;
  for (;; pages = first_half(pages)) {
    if (void* memory = os::map(pages.size())) return Range::of(memory, pages.size());
    if (pages.size() == os::page_size()) return {};
  }
}

Range move_aside(Range pages) {
  std::optional<RoomForDriver> room;
  if (os::address_space_is_limited()) room.emplace();  // it would slow every fault
  for (;; pages = first_half(pages)) {
    const os::Moved moved = os::move_aside(pages);
    if (moved.error != os::MoveError::try_fewer || pages.size() == os::page_size()) return moved.pages;
  }
}

bool fetch(Array& array, Replica& source, Range bytes, Range into, Demand demand, Pinned pinned) {
  const SiteScope scope(Work::fetch, array.sites.that_forbade(bytes.begin, Access::read));
  const Range offsets = array.offsets(bytes);
  // The driver may only be short of something for the moment.
  for (unsigned attempt = 0; !array.download(source, offsets.begin, into, pinned); os::pause_after(attempt++)) {
    if (demand == Demand::idle || (demand == Demand::wanted && attempt == most_attempts)) return false;
    if (attempt == most_attempts)
      os::die("the array at ", array.bytes, " is lost: its only copy was on a device, and ",
              "the work that made it or the download failed");
    spend_reserve();
  }
  array.note_moved(Direction::download, bytes.size());
  count(FetchFor::current().need, source.buffer.bytes_in(offsets.clip({0, source.buffer.size})));
  return true;
}

// Makes the pages writable, which is safe only because nobody runs.
bool install_stopped(const Buffer& source, size_t offset, Range filled, Range pages,
                     os::Protection protection) {
  const os::StoppedWorld world;
  if (!world.holds()) return false;
  if (os::protect(pages, os::Protection::read_write)) {
    source.deliver(offset, filled.data(), pages);
    if (os::protect(pages, protection)) return true;
  }
  restore_protection(pages, os::Protection::none);
  return false;
}

Range publish_by_stopping(Array& array, Replica& source, Range pages, os::Protection protection,
                          Demand demand) {
  if (demand == Demand::idle) return {};
  const Range staging = map_staging(first_pages(pages, max_stop_batch));
  if (staging.empty()) return {};
  pages = first_pages(pages, staging.size());
  os::prefer_huge_pages(staging);
  const bool installed = fetch(array, source, pages, staging, demand, {}) &&
                         install_stopped(source.buffer, array.offsets(pages).begin, staging, pages, protection);
  os::unmap(staging);
  return installed ? pages : Range{};
}

// Only the host's pages hold the bytes between an image's rows.
bool has_gaps(const Buffer& buffer, Range offsets) {
  return buffer.bytes_in(offsets) < offsets.clip({0, buffer.size}).size();
}

Range publish_by_moving(Array& array, Replica& source, Range pages, os::Protection protection, Demand demand) {
  const Range aside = move_aside(pages);
  if (aside.empty()) return {};
  pages = first_pages(pages, aside.size());
  for (unsigned attempt = 0;; os::pause_after(attempt++)) {
    if (os::protect(aside, os::Protection::read_write)) {
      const os::Protection earned =
          fetch(array, source, pages, aside, demand, {}) ? protection : os::Protection::none;
      if ((earned == os::Protection::read_write || os::protect(aside, earned)) && os::move_back(aside, pages))
        return earned == protection ? pages : Range{};
    }
    if (!has_gaps(source.buffer, array.offsets(pages))) break;
    if (attempt == most_attempts)
      os::die("cannot give the array at ", array.bytes, " back to the host: Linux refuses to move its pages");
    spend_reserve();
  }
  os::unmap(aside);  // the pages were stale, and their place is still mapped
  return {};
}

}  // namespace

void fetch(Array& array, Replica& source, Range bytes) {
  if (const PinInUse pin = array.pin_of(source.device(), bytes);
      !pin || !fetch(array, source, bytes, bytes, Demand::idle, pin.get()))
    fetch(array, source, bytes, bytes, Demand::needed, {});
}

Range publish(Array& array, Replica& source, Range pages, os::Protection protection, Demand demand) {
  if (const PinInUse pin = array.pin_of(source.device(), os::page_at(pages.begin))) {
    // One try: a rescue cannot use the pin.
    if (const Range pinned = pages.clip(pin.get().pages);
        fetch(array, source, pinned, pinned, Demand::idle, pin.get())) {
      if (os::protect(pinned, protection)) return pinned;
      restore_protection(pinned, os::Protection::none);
      return {};
    }
  }
  const bool moves = settings.publisher == Publisher::remap;
  if (demand == Demand::idle && !moves) return {};
  retire_pins(pages);  // pages that are moved aside may not come back
  // Each stands in for the other: threads cannot even be listed when no descriptor is left.
  const Range done =
      (moves ? publish_by_moving : publish_by_stopping)(array, source, pages, protection, demand);
  if (!done.empty()) return done;
  return (moves ? publish_by_stopping : publish_by_moving)(array, source, pages, protection, demand);
}

}  // namespace gpuvm

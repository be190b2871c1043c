#include "memory/provenance.h"

#include "memory/heap_blocks.h"
#include "memory/page_set.h"
#include "memory/proc_views.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "memory/static_data.h"

namespace gpuvm {
namespace {

constinit PageSet anonymous(PageSet::Errs::smaller);
constinit PageSet files(PageSet::Errs::smaller);  // only to name a reason
constinit PageSet restricted(PageSet::Errs::larger), excluded(PageSet::Errs::larger),
    drivers(PageSet::Errs::larger), registered(PageSet::Errs::larger), pointed_to(PageSet::Errs::larger);
constinit std::atomic<bool> ever_barred = false;  // saves a large malloc two look-ups

void bar(PageSet& set, Range bytes) {
  ever_barred = true;
  set.insert(bytes.outer(page_bytes));
}

void bar_and_release(PageSet& set, Range bytes) {
  if (bytes.empty()) return;
  bar(set, bytes);
  if (runtime_in_use) release(bytes);
}

void lift_bars(Range pages) {
  if (!ever_barred) return;
  restricted.erase(pages);
  excluded.erase(pages);
  drivers.erase(pages);
  pointed_to.erase(pages);
}

// Fibres that switch stacks by hand tell libc nothing, but a local array lies above the frame that passes it.
bool is_on_this_stack(Range bytes, Range block) {
  const Address frame = address_of(__builtin_frame_address(0));
  if (frame > bytes.begin) return false;
  if (!block.empty()) return block.contains(frame);
  const Range between = Range{frame, bytes.begin}.outer(page_bytes);
  return anonymous.contains(between) && !restricted.overlaps(between);
}

// A guess, for the words of a report.
bool is_near_this_stack(Range bytes) { return bytes.begin - address_of(__builtin_frame_address(0)) < 8 * MiB; }

}  // namespace

void record_heap_block(Range block) {
  if (DriverScope::active()) return;
  lift_bars(block.inner(page_bytes));
  heap_blocks.insert(block);
}

bool record_anonymous(Range pages, bool writable) {
  if (DriverScope::active() || os::busy.in_allocator) return false;
  if (ever_barred) registered.erase(pages);
  if (writable) {
    lift_bars(pages);
  } else {
    record_restricted(pages);
    excluded.erase(pages);
    pointed_to.erase(pages);
  }
  anonymous.insert(pages);
  return true;
}

void record_foreign(Range pages, bool at_chosen_address) {
  anonymous.erase(pages);
  if (at_chosen_address) exclude(pages);
}

void record_file(Range pages) {
  if (!DriverScope::active()) files.insert(pages);
}

void forget_anonymous(Range pages) {
  anonymous.erase(pages);
  files.erase(pages);
}

void remember_anonymous(Range pages) { anonymous.insert(pages); }
void record_restricted(Range pages) { bar(restricted, pages); }
void record_writable(Range pages) { restricted.erase(pages); }

bool is_anonymous(Range pages) { return anonymous.contains(pages); }

bool could_be_pointer(Address word) { return word >= 64 * KiB && known_addresses.contains(word); }

Range allocation_from(Address byte) {
  if (const Range block = heap_blocks.around(byte); !block.empty()) return block;
  Range run = Range{byte, byte + 1}.outer(page_bytes);
  if (!anonymous.contains(run)) return static_data_around({byte, byte + 1});
  for (size_t step = 64 * GiB; step >= page_bytes; step /= 2)
    while (anonymous.contains({run.end, run.end + step})) run.end += step;
  return run;
}

bool is_recorded(Range pages) { return anonymous.overlaps(pages) || !heap_blocks.around(pages.begin).empty(); }
bool may_be_unreadable(Range pages) { return excluded.overlaps(pages) || restricted.overlaps(pages); }
bool is_barred(Range pages) {
  return may_be_unreadable(pages) || registered.overlaps(pages) || pointed_to.overlaps(pages);
}

bool is_ordinary(Range pages) {
  return !excluded.overlaps(pages) && (is_anonymous(pages) || heap_blocks.around(pages.begin).contains(pages));
}

bool is_trackable(Range bytes) { return !why_not_trackable(bytes); }

std::optional<Bypass> why_not_trackable(Range bytes) {
  const Range inner = bytes.inner(page_bytes);
  const auto unless_known = [&](Bypass reason) {
    return drivers.overlaps(inner) ? Bypass::own_pinned : files.contains(inner) ? Bypass::mapped_file : reason;
  };
  if (bytes.empty() || is_barred(inner) || is_view_open()) return unless_known(Bypass::barred_memory);
  Range whole;  // stays empty for anonymous mappings
  if (!is_anonymous(bytes.outer(page_bytes))) {
    whole = heap_blocks.around(bytes.begin);
    if (whole.empty()) whole = static_data_around(bytes);
    if (!whole.contains(bytes))
      return unless_known(is_near_this_stack(bytes) ? Bypass::stack : Bypass::untracked_memory);
  }
  return is_on_this_stack(bytes, whole) ? std::optional(Bypass::stack) : std::nullopt;
}

void exclude(Range bytes) { bar_and_release(excluded, bytes); }

void exclude_pointed_to(Address word) {
  if (!could_be_pointer(word)) return;
  const Range allocation = allocation_from(word), byte{word, word + 1};
  // A linked array may lie anywhere.
  bar_and_release(pointed_to, allocation.empty() && is_tracked(byte) ? byte : allocation);
}

void exclude_while_mapped(Range bytes) {
  if (!bytes.empty()) bar(registered, bytes);
  exclude(bytes);
}

void leave_to_driver(Range bytes) {
  if (!bytes.empty()) bar(drivers, bytes);
  exclude(bytes);
}

bool is_drivers(Range bytes) { return drivers.overlaps(bytes.outer(page_bytes)); }

// A handler of the program's may be waiting for a touch of pages that it has protected.
bool may_stage(Range bytes) { return !is_drivers(bytes) && !restricted.overlaps(bytes.outer(page_bytes)); }

// Not in the program's own mappings: one that is split cannot be given to mremap.
void make_huge_if_fresh(Range bytes) {
  const Range block = bytes.size() >= 2 * os::huge_page_size ? heap_blocks.around(bytes.begin) : Range{};
  if (!block.empty() && bytes.size() >= block.size() / 4 * 3 && os::resident(bytes) == os::Resident::none)
    os::prefer_huge_pages(block.outer(page_bytes));
}

}  // namespace gpuvm

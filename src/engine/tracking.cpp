#include "engine/tracking.h"

#include "engine/shadowed_array.h"
#include "memory/block_pool.h"
#include "memory/device_cache.h"
#include "memory/provenance.h"
#include "memory/release.h"
#include "os/range_tree.h"
#include "signals/segv_mask.h"

namespace gpuvm::engine {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit os::RangeTree shared_ranges;

bool is_shared(Range bytes) {
  const os::Locked locked(mutex);
  return shared_ranges.first_in(bytes);
}

bool may_track(Range bytes) { return !is_shared(bytes) && is_trackable(bytes); }

// Windows that overlap become one array, so that a program which alternates between them keeps one shadow. A
// window that slides along leaves the old ones behind instead. An array that ends where the program's part of a
// block does takes the rest too, so that it has no edge there, and its pin suits the block's next life.
Range merged_with_overlaps(Range bytes) {
  Range hull = bytes;
  if (const Block block = block_around(bytes); block.ends_with(bytes)) hull.end = block.pages.end;
  for (const Address end : {bytes.begin, bytes.end - 1})
    if (const std::optional<ArrayEntry> entry = find_array({end, end + 1})) hull = hull.hull(entry->bytes);
  return hull.size() <= 4 * bytes.size() && hull != bytes && may_track(hull) ? hull : bytes;
}

}  // namespace

bool track(Range bytes) {
  const std::optional<ArrayEntry> entry = find_array(bytes);
  if (entry && entry->bytes.contains(bytes)) return !entry->linked;
  if (any_linked_array(bytes) || !may_track(bytes)) return false;
  segv_mask::repair();  // a longjmp out of an early handler leaves SIGSEGV really blocked
  const bool was_in_block = lies_in_block(bytes);
  bytes = merged_with_overlaps(bytes);
  // One that awaits a download stays in the way: the driver's own copy need not wait for that.
  for_each_array(bytes, [](LockedArray& array) {
    if (!array->linked && array->unfinished_writers(array->pages()).empty()) untrack(array);
  });
  if (!LockedArray::add<ShadowedArray>(bytes))
    return find_array(bytes).has_value();  // another thread may have been first
  // Whoever excluded the memory meanwhile found no array to release.
  if (may_track(bytes) && (!was_in_block || any_block(bytes))) return true;
  release(bytes);
  return false;
}

Bypass why_not_tracked(Range bytes) {
  if (any_linked_array(bytes)) return Bypass::linked;
  if (is_shared(bytes)) return Bypass::given_to_device;
  return why_not_trackable(bytes).value_or(Bypass::memory_in_use);
}

bool may_copy(Range bytes) { return !is_shared(bytes) && may_stage(bytes) && !any_linked_array(bytes); }

void begin_sharing(Range bytes) {
  if (bytes.empty() || in_forked_child) return;
  {
    const os::Locked locked(mutex);
    auto* const node = os::create<os::RangeTree::Node>();
    node->range = bytes;
    shared_ranges.insert(*node);
  }
  release(bytes);
  // The pinned edge of an array beside it would overlap the driver's.
  for_each_array(bytes.outer(os::page_size()), [](LockedArray& array) { array->edge_pins.undo(); });
}

void end_sharing(Range bytes) {
  if (bytes.empty() || in_forked_child) return;
  const os::Locked locked(mutex);
  if (os::RangeTree::Node* node = shared_ranges.find(bytes)) {
    shared_ranges.erase(*node);
    os::destroy(node);
  }
}

}  // namespace gpuvm::engine

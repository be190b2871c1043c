#include "engine/tracking.h"

#include "memory/audit.h"
#include "memory/device_cache.h"
#include "memory/provenance.h"
#include "memory/release.h"

namespace gpuvm::engine {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<Range>> shared_ranges;  // some may be equal

bool is_shared(Range bytes) {
  const os::Locked locked(mutex);
  return shared_ranges->find_if([&](Range range) { return range.overlaps(bytes); });
}

bool may_track(Range bytes) { return !is_shared(bytes) && is_trackable(bytes); }

// Windows that overlap become one array, so that a program which alternates between them keeps one shadow. A
// window that slides along leaves the old ones behind instead.
Range merged_with_overlaps(Range bytes) {
  Range hull = bytes;
  for (const Address end : {bytes.begin, bytes.end - 1})
    if (const std::optional<ArrayEntry> entry = find_array({end, end + 1})) hull = hull.hull(entry->bytes);
  return hull.size() <= 4 * bytes.size() && hull != bytes && may_track(hull) ? hull : bytes;
}

}  // namespace

void ShadowedArray::on_unlock() {
  if (os::checks_enabled && audits_are_wanted && !clean.buffer)
    os::check(runs.hull_where(pages(), [](Run run) { return run.copies & clean_copy; }).empty(),
              "no page counts on a clean buffer that is gone");
}

bool track(Range bytes) {
  const std::optional<ArrayEntry> entry = find_array(bytes);
  if (entry && entry->bytes.contains(bytes)) return !entry->linked;
  if (any_linked_array(bytes) || !may_track(bytes)) return false;
  bytes = merged_with_overlaps(bytes);
  for_each_array(bytes, [](LockedArray& array) {
    if (!array->linked) untrack(array);
  });
  if (!LockedArray::add<ShadowedArray>(bytes))
    return find_array(bytes).has_value();  // another thread may have been first
  // Whoever excluded the memory meanwhile found no array to release.
  if (may_track(bytes)) return true;
  release(bytes);
  return false;
}

void begin_sharing(Range bytes) {
  if (bytes.empty() || in_forked_child) return;
  {
    const os::Locked locked(mutex);
    shared_ranges->push_back(bytes);
  }
  release(bytes.outer(os::page_size()));  // a pin of the array beside it would overlap the driver's
}

void end_sharing(Range bytes) {
  if (bytes.empty() || in_forked_child) return;
  const os::Locked locked(mutex);
  if (Range* found = shared_ranges->find_if([&](Range range) { return range == bytes; }))
    shared_ranges->erase(found);
}

}  // namespace gpuvm::engine

#include "memory/registry.h"

#include "memory/audit.h"
#include "memory/settle.h"
#include "os/range_map.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

constexpr uintptr_t linked_tag = 1;  // in the low bit of an entry's pointer

constinit os::Mutex mutex(os::Rank::registry);
constinit os::RangeMap arrays;
constinit Array* unused_records = nullptr;

Array* take_record() {
  const os::Locked locked(mutex);
  if (unused_records) return std::exchange(unused_records, unused_records->next_unused);
  void* block = os::allocate(sizeof(Array));
  return block ? new (block) Array : nullptr;
}

}  // namespace

bool any_arrays() { return !arrays.empty(); }

std::optional<ArrayEntry> find_array(Range bytes) {
  const auto entry = arrays.first_in(bytes);
  if (!entry) return {};
  return ArrayEntry{entry->range, reinterpret_cast<Array*>(entry->value & ~linked_tag),
                    (entry->value & linked_tag) != 0};
}

bool any_linked_array(Range bytes) {
  for (std::optional<ArrayEntry> entry; linked_array_count && (entry = find_array(bytes));
       bytes.begin = entry->bytes.end)
    if (entry->linked) return true;
  return false;
}

LockedArray LockedArray::find(Range bytes) { return {Patience::full, bytes}; }
LockedArray LockedArray::find_unless_waiting(Range bytes) { return {Patience::not_with_kernels, bytes}; }
LockedArray LockedArray::add(Range bytes, bool linked) { return {bytes, linked}; }

LockedArray::LockedArray(Array* array) { lock(array); }

LockedArray::LockedArray(Patience patience, Range bytes) {
  while (const std::optional<ArrayEntry> entry = find_array(bytes)) {
    lock(entry->array, patience);
    if (!array_ || array_->bytes == entry->bytes) return;
    unlock();
  }
}

LockedArray::LockedArray(Range bytes, bool linked) {
  lock(take_record());
  if (!array_) return;
  array_->runs.reset(bytes.inner(os::page_size()));
  const os::Locked locked(mutex);
  if (arrays.first_in(bytes) || !arrays.insert({bytes, address_of(array_) | (linked ? linked_tag : 0)})) {
    array_->next_unused = std::exchange(unused_records, array_);
    unlock();
    return;
  }
  array_->bytes = bytes;
  array_->linked = linked;
  if (linked) ++linked_array_count;
}

void LockedArray::remove() {
  os::check(array_->runs.all_host() && array_->replicas.empty() && !array_->pin, "a removed array is bare");
  if (array_->linked) --linked_array_count;
  const Range bytes = array_->bytes;
  static_cast<ArrayState&>(*array_) = {};
  ++array_->generation;
  array_->sites.forget();
  for (auto& hint : array_->open_pages) hint = 0;
  const os::Locked locked(mutex);
  arrays.erase(bytes);
  array_->next_unused = std::exchange(unused_records, array_);
  unlock();
}

void LockedArray::lock(Array* array, Patience patience) {
  if (!array) return;
  PostCopy::forbid_in_hook();
  ++array->waiters;
  bool locked = patience == Patience::full;
  if (locked) array->mutex.lock();
  while (!locked && !(locked = array->mutex.try_lock()) && !array->holder_waits) os::pause_after(0);
  --array->waiters;
  if (!locked) return;
  array_ = array;
  FenceRef::shows_waits = &array->holder_waits;
  array->fast_path.close(*array);
}

void LockedArray::unlock() {
  if (!array_) return;
  if (os::checks_enabled && audits_are_wanted) audit(*array_);
  FenceRef::shows_waits = nullptr;
  std::exchange(array_, nullptr)->mutex.unlock();
}

void forget_all_arrays() {
  mutex.reset();
  new (&arrays) os::RangeMap;
  unused_records = nullptr;
  linked_array_count = 0;
}

}  // namespace gpuvm

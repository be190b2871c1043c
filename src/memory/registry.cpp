#include "memory/registry.h"

#include "memory/audit.h"
#include "os/range_map.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

constexpr uintptr_t linked_tag = 1;  // in the low bit of an entry's pointer

constinit os::Mutex mutex(os::Rank::registry);
constinit os::RangeMap arrays;
constinit std::array<Array*, 2> unused_records{};  // of each kind

}  // namespace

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

LockedArray::LockedArray(Range bytes, bool (*gives_up)(const Array&)) {
  while (const std::optional<ArrayEntry> entry = find_array(bytes)) {
    lock(entry->array, gives_up);
    if (!array_ || array_->bytes == entry->bytes) return;
    unlock();
  }
}

LockedArray::LockedArray(Range bytes, bool linked, size_t record_size, Array* (*construct)(void*)) {
  lock([&]() -> Array* {
    const os::Locked locked(mutex);
    if (Array*& unused = unused_records[linked]) return std::exchange(unused, unused->next_unused);
    void* block = os::allocate(record_size);
    return block ? construct(block) : nullptr;
  }());
  if (!array_) return;
  array_->runs.reset(bytes.inner(os::page_size()));
  const os::Locked locked(mutex);
  if (arrays.first_in(bytes) || !arrays.insert({bytes, address_of(array_) | (linked ? linked_tag : 0)})) {
    array_->next_unused = std::exchange(unused_records[array_->linked], array_);
    unlock();
    return;
  }
  array_->bytes = bytes;
  ++array_count;
  if (linked) ++linked_array_count;
}

void LockedArray::remove() {
  os::check(array_->runs.all_host() && array_->replicas.empty() && !array_->edge_pins.device,
            "a removed array is bare");
  array_->on_remove();
  --array_count;
  if (array_->linked) --linked_array_count;
  const Range bytes = array_->bytes;
  static_cast<ArrayState&>(*array_) = {};
  ++array_->generation;
  array_->sites.forget();
  for (auto& hint : array_->open_pages) hint = 0;
  const os::Locked locked(mutex);
  arrays.erase(bytes);
  array_->next_unused = std::exchange(unused_records[array_->linked], array_);
  unlock();
}

void LockedArray::lock(Array* array, bool (*gives_up)(const Array&)) {
  if (!array) return;
  if (forbidden_because) os::die(forbidden_because);
  ++array->waiters;
  bool locked = !gives_up;
  {
    const os::LongWait waiting;
    if (locked) array->mutex.lock();
    while (!locked && !(locked = array->mutex.try_lock()) && !gives_up(*array)) os::pause_after(0);
  }
  --array->waiters;
  if (locked) (array_ = array)->on_lock();
}

void LockedArray::unlock() {
  if (!array_) return;
  if (os::checks_enabled && audits_are_wanted) audit(*array_);
  array_->on_unlock();
  std::exchange(array_, nullptr)->mutex.unlock();
}

void forget_all_arrays() {
  mutex.reset();
  new (&arrays) os::RangeMap;
  unused_records = {};
  array_count = linked_array_count = 0;
}

}  // namespace gpuvm

#pragma once

#include "os/lock.h"
#include "os/range_map.h"

namespace gpuvm::hooks {

// A record for some of the driver's objects. Asking about any other takes no lock.
template <class Record>
class HandleMap {
 public:
  bool empty() const { return map_.empty(); }
  bool contains(const void* handle) const { return !map_.empty() && map_.first_in(Range::of(handle, 1)); }

  // The handle has no record. If memory is short it gets none, and the driver's own answers stand.
  void add(const void* handle, Record record) {
    auto* const kept = os::create<Record>(std::move(record));
    {
      const os::Locked locked(mutex_);
      if (map_.insert({Range::of(handle, 1), address_of(kept)})) return;
    }
    os::destroy(kept);
  }

  // Calls `change`, under the lock, if the handle has a record; if that returns false, the record goes.
  template <class Change>
  void update(const void* handle, Change change) {
    if (!contains(handle)) return;
    Record* record = nullptr;
    {
      const os::Locked locked(mutex_);
      const auto entry = map_.first_in(Range::of(handle, 1));
      if (!entry) return;
      record = reinterpret_cast<Record*>(entry->value);
      if (change(*record)) return;
      map_.erase(entry->range);
    }
    os::destroy(record);  // which may call the driver, and that a callback
  }

 private:
  os::Mutex mutex_{os::Rank::handles};
  os::RangeMap map_;
};

}  // namespace gpuvm::hooks

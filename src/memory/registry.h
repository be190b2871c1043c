// The arrays of the process, by address. Lookups take no lock and are async-signal-safe.
#pragma once

#include <optional>

#include "memory/array.h"
#include "os/cancellation.h"
#include "os/process.h"

namespace gpuvm {

// What a lookup saw; it may be out of date already.
struct ArrayEntry {
  Range bytes;
  Array* array;
  bool linked;
};

// The lowest array that overlaps the bytes.
std::optional<ArrayEntry> find_array(Range bytes);

inline bool is_tracked(Range bytes) { return any_arrays() && find_array(bytes); }
bool any_linked_array(Range bytes);

// Holds an array's lock, or nothing.
class LockedArray {
 public:
  // The lowest array that overlaps the bytes. With `gives_up`, nothing if that holds while another thread has
  // it.
  explicit LockedArray(Range bytes, bool (*gives_up)(const Array&) = nullptr);

  // A new array in the Host state; nothing if another overlaps it or memory is short.
  template <class Kind>
  static LockedArray add(Range bytes) {
    return {bytes, Kind::is_linked, sizeof(Kind), [](void* block) -> Array* { return new (block) Kind; }};
  }

  // The record may have become unused, or another array's.
  explicit LockedArray(Array* array) { lock(array); }
  LockedArray(const LockedArray&) = delete;
  ~LockedArray() { unlock(); }

  explicit operator bool() const { return array_; }
  Array& operator*() const { return *array_; }
  Array* operator->() const { return array_; }

  // The array has no protection, replica or pin left.
  void remove();

  // While set, a thread that would wait for an array's lock aborts with these words, as it may hold that lock.
  static inline constinit thread_local const char* forbidden_because = nullptr;

 private:
  LockedArray(Range bytes, bool linked, size_t record_size, Array* (*construct)(void*));
  void lock(Array* array, bool (*gives_up)(const Array&) = nullptr);
  void unlock();

  os::CancellationDeferred uncancelled_;
  os::HandlersPostponed postponed_;
  Array* array_ = nullptr;
};

// Visits each array that overlaps the bytes, locked.
template <class Visit>
void for_each_array(Range bytes, Visit visit) {
  while (find_array(bytes)) {
    LockedArray array(bytes);
    if (!array) return;
    bytes.begin = array->bytes.end;
    visit(array);
  }
}

// The same with no lock.
template <class Visit>
void for_each_entry(Range bytes, Visit visit) {
  for (std::optional<ArrayEntry> entry; (entry = find_array(bytes)); bytes.begin = entry->bytes.end)
    visit(*entry);
}

// For the child of a fork.
void forget_all_arrays();

}  // namespace gpuvm

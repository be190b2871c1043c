// The arrays of the process, by address. Lookups take no lock and are async-signal-safe.
#pragma once

#include <optional>

#include "memory/array.h"
#include "os/cancellation.h"

namespace gpuvm {

// What a lookup saw; it may be out of date already.
struct ArrayEntry {
  Range bytes;
  Array* array;
  bool linked;
};

bool any_arrays();

// The lowest array that overlaps the bytes.
std::optional<ArrayEntry> find_array(Range bytes);

bool any_linked_array(Range bytes);

// Holds an array's lock, or nothing.
class LockedArray {
 public:
  // The lowest array that overlaps the bytes.
  static LockedArray find(Range bytes);

  // The same, but nothing as soon as its holder waits for a kernel.
  static LockedArray find_unless_waiting(Range bytes);

  // A new array in the Host state; nothing if another overlaps it or memory is short.
  static LockedArray add(Range bytes, bool linked);

  // The record may have become unused, or another array's.
  explicit LockedArray(Array* array);
  LockedArray(const LockedArray&) = delete;
  ~LockedArray() { unlock(); }

  explicit operator bool() const { return array_; }
  Array& operator*() const { return *array_; }
  Array* operator->() const { return array_; }

  // The array has no protection, replica or pin left.
  void remove();

 private:
  enum class Patience : uint8_t { full, not_with_kernels };
  LockedArray(Patience patience, Range bytes);
  LockedArray(Range bytes, bool linked);
  void lock(Array* array, Patience patience = Patience::full);
  void unlock();

  os::CancellationDeferred uncancelled_;
  os::SignalsBlocked blocked_;
  Array* array_ = nullptr;
};

// Visits each array that overlaps the bytes, locked.
template <class Visit>
void for_each_array(Range bytes, Visit visit) {
  while (find_array(bytes)) {
    LockedArray array = LockedArray::find(bytes);
    if (!array) return;
    bytes.begin = array->bytes.end;
    visit(array);
  }
}

// For the child of a fork.
void forget_all_arrays();

}  // namespace gpuvm

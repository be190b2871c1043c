// Ordering the work on a linked array by fences, so that the host need not wait for it. Each function that
// takes an array needs its lock, and none of those waits.
#pragma once

#include <optional>

#include "linked/linked_array.h"

namespace gpuvm::linked {

// The unfinished work that such an access to the replica's buffer must follow. Nothing if some of it failed.
std::optional<Fences> work_before(const LinkedArray& array, const Replica& replica, Range offsets,
                                  Access access);

// The part of that which is not in the queue given to gpuvm_init.
Fences queued_work_before(const LinkedArray& array, const Replica& replica, Range offsets, Access access);

// The unfinished work that a fetch of these pages would wait for.
std::optional<Fences> producers_of(const LinkedArray& array, Range pages);

// While it lives, whatever the array's copies must wait for is this queue's to wait for. Null changes nothing.
class OrderedBy {
 public:
  OrderedBy(LinkedArray& array, Queue* queue) : array_(array) { array.queue = queue; }
  OrderedBy(const OrderedBy&) = delete;
  ~OrderedBy() { array_.queue = nullptr; }

 private:
  LinkedArray& array_;
};

}  // namespace gpuvm::linked

// The replicas that gpuvm allocates itself: a cache on each device, under a budget, that evicts the least
// recently used. Unless a comment says otherwise, the caller holds no array's lock.
#pragma once

#include "memory/coherence.h"
#include "memory/registry.h"

namespace gpuvm {

// A replica of at least this size that belongs to no array, or null if no room can be made.
Replica* obtain_replica(Device& device, size_t bytes, bool may_evict);

struct Obtained {
  Replica* replica = nullptr;  // it counts among its device's unplaced ones until the caller says otherwise
  bool contested = false;      // there were such replicas, out of eviction's reach, during the search
};

// For a linked array, and of exactly this size, so that arrays fit whenever their sizes do. If `idle`, the work
// that last used the buffer is over; else it is still pending.
Obtained obtain_linked_replica(Device& device, size_t bytes, bool idle);

// Keeps a replica that belongs to no array for reuse.
void recycle(Replica& replica);

// These need the array's lock. The first recycles the replica if it fails.
[[nodiscard]] bool adopt_replica(Array& array, Replica& replica);
void give_up_replica(Array& array, Replica& replica, OnlyCopy only_copy);

// Takes no lock.
void mark_used(Array& array);

// Frees and evicts until the cache holds at most this much, or only arrays in an open use. Whether it does.
bool shrink_cache(Device& device, size_t bytes);

size_t cached_bytes(Device& device);
inline bool cache_holds_at_most(Device& device, size_t bytes) { return cached_bytes(device) <= bytes; }
size_t cache_budget(Device& device);

// Brings home all that the device holds, and frees all that gpuvm made on it. Nobody else is using it.
void leave_device(Device& device);

// Ends the tracking of an array that is not linked. Needs its lock, and gives that up.
void untrack(LockedArray& array, OnlyCopy only_copy);

}  // namespace gpuvm

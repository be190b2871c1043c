// The replicas that gpuvm allocates itself: a cache on each device, under a budget, that evicts the least
// recently used. Unless a comment says otherwise, the caller holds no array's lock.
#pragma once

#include "memory/coherence.h"
#include "memory/registry.h"

namespace gpuvm {

struct ReplicaRequest {
  size_t bytes, at_most;
  bool may_evict;
  Replica* (*make)(Buffer&);  // all replicas on one Device are of one kind
};

// A replica that belongs to no array, or null if no room can be made.
Replica* obtain_replica(Device& device, const ReplicaRequest& request);

// Keeps a replica that belongs to no array for reuse.
void recycle(Replica& replica);

// These need the array's lock. The first recycles the replica if it fails.
[[nodiscard]] bool adopt_replica(Array& array, Replica& replica);
void give_up_replica(Array& array, Replica& replica, OnlyCopy only_copy);

inline constinit std::atomic<uint64_t> use_clock = 0;

// Takes no lock.
inline void mark_used(Array& array) { array.last_used.store(++use_clock, std::memory_order_relaxed); }

// Frees and evicts until the cache holds at most this much, or only arrays in an open use. Whether it does.
bool shrink_cache(Device& device, size_t bytes);

size_t cached_bytes(Device& device);
inline bool cache_holds_at_most(Device& device, size_t bytes) { return cached_bytes(device) <= bytes; }
size_t cache_budget(Device& device);

// Fetches all that only the device holds, and frees all that gpuvm made on it. Nobody else is using it.
void leave_device(Device& device);

// Ends the tracking of an array that is not linked. Needs its lock, and gives that up.
void untrack(LockedArray& array);

}  // namespace gpuvm

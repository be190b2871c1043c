// The replicas that gpuvm allocates itself: a cache on each device, under a budget, that evicts the least
// recently used. Unless a comment says otherwise, the caller holds no array's lock.
#pragma once

#include "memory/coherence.h"
#include "memory/host_room.h"
#include "memory/registry.h"

namespace gpuvm {

struct ReplicaRequest {
  size_t bytes, at_most;
  bool may_evict;  // or free a spare, which can wait for kernels; if not, it is refused where there are many
  Replica* (*make)(Buffer&);             // all replicas on one Device are of one kind
  const void* in_order_queue = nullptr;  // whose unfinished work the replica may come with
};

// A replica that belongs to no array, or null if no room can be made.
Replica* obtain_replica(Device& device, ReplicaRequest request);

// Keeps a replica that belongs to no array for reuse. The first frees the oldest if there are many.
void recycle(Replica& replica);
size_t add_spare(Replica& replica);  // returns how many there are

void free_replica(Replica& replica);  // on NVIDIA's driver, after every kernel that is running

// Frees as many spares as were never needed since the last call.
void expire_spares(Device& device);

// These need the array's lock. The first recycles the replica if it fails.
[[nodiscard]] bool adopt_replica(Array& array, Replica& replica);
void give_up_replica(Array& array, Replica& replica, OnlyCopy only_copy);
Replica& take_replica(Array& array, Replica& replica, OnlyCopy only_copy = OnlyCopy::fetch);

inline constinit std::atomic<uint64_t> use_clock = 0;

// Takes no lock.
inline void mark_used(Array& array) { array.last_used.store(++use_clock, std::memory_order_relaxed); }

// Frees and evicts until the cache holds at most this much, or only arrays in an open use. Whether it does.
bool shrink_cache(Device& device, size_t bytes);

enum class Yield : bool { half, all };

// Lives around all tries of a call of the program's that may run out of device memory.
class DeviceShortage {
 public:
  DeviceShortage();
  DeviceShortage(const DeviceShortage&) = delete;
  ~DeviceShortage();

  // After a try that failed: each cache of shadows gives up this much of itself, and none grows while this
  // lives. Whether another try is worthwhile, also because another thread has freed a shadow.
  bool yield(Yield part);

 private:
  uint64_t freed_before_;
  bool has_begun_ = false;
};

inline bool cache_holds_at_most(Device& device, size_t bytes) { return device.cached_bytes <= bytes; }

// The ranks of a job that have a cache of shadows on one card get even parts.
size_t cache_budget(Device& device);

// Before gpuvm takes any of the memory of a device that serves no links.
void open_shadow_cache(Device& device);

// The devices whose cache is open. None of them is left while this lives.
class ShadowCaches {
 public:
  ShadowCaches();
  ShadowCaches(const ShadowCaches&) = delete;
  ~ShadowCaches();

  Device** begin() const { return devices_.begin(); }
  Device** end() const { return devices_.end(); }

 private:
  os::Vector<Device*> devices_;
};

// The work that its shadows are yet to do.
Fences unfinished_work(Device& device);

// Fetches all that only the device holds, and frees all that gpuvm made on it. No transfer is using it. False
// if a result is lost: the device has to stay then, for whoever touches that to be told.
[[nodiscard]] bool leave_device(Device& device);

// Waits for the downloads into an array that is about to be given back, but for those into dying pages. It
// holds no lock meanwhile: other threads, and a handler that interrupts the wait, may need the array's finished
// part.
void await_downloads(Array* array, Range dying_pages = {});

// Ends the tracking of an array that is not linked. Needs its lock, and gives that up.
void untrack(LockedArray& array);

}  // namespace gpuvm

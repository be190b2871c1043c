#include "memory/device_cache.h"

#include <tuple>

#include "device/transfer.h"
#include "os/settings.h"

namespace gpuvm {
namespace {

constexpr size_t max_spares = 8;

void free_replica(Replica& replica) {
  Device& device = replica.device();
  const size_t size = replica.buffer.size;
  replica.destroy();
  const os::Locked locked(device.mutex);
  device.cached_bytes -= size;
}

template <class Predicate>
Replica* take_spare(Device& device, Predicate suits) {
  const os::Locked locked(device.mutex);
  Replica** found = device.spare_replicas.find_if(suits);
  Replica* replica = found ? *found : nullptr;
  if (found) device.spare_replicas.erase(found);
  return replica;
}

// The driver keeps a buffer's memory until the work on it is over.
bool free_a_spare(Device& device, bool await_work = false) {
  Replica* spare = take_spare(device, [](Replica*) { return true; });
  if (spare && await_work) std::ignore = spare->await(Range::everything(), Access::write);
  if (spare) free_replica(*spare);
  return spare;
}

// Tries the arrays from the least recently used on.
bool evict_one(Device& device) {
  os::Vector<std::pair<uint64_t, Array*>> candidates;
  {
    const os::Locked locked(device.mutex);
    for (Array* array : device.cached_arrays) candidates.push_back({array->last_used, array});
  }
  while (!candidates.empty()) {
    auto* oldest = std::min_element(candidates.begin(), candidates.end());
    const LockedArray array(oldest->second);
    candidates.erase(oldest);
    Replica* replica = array->replica_on(device);
    if (!replica || !replica->owned || replica->in_use()) continue;
    give_up_replica(*array, *replica, OnlyCopy::fetch);
    count(Counter::evictions);
    return true;
  }
  return false;
}

Replica* allocate_within(Device& device, const ReplicaRequest& request, size_t budget) {
  const size_t bytes = request.bytes;
  {
    const os::Locked locked(device.mutex);
    if (device.cached_bytes + bytes > budget) return nullptr;
    device.cached_bytes += bytes;
  }
  if (Buffer* buffer = device.allocate(bytes)) return request.make(*buffer);
  const os::Locked locked(device.mutex);
  device.cached_bytes -= bytes;
  return nullptr;
}

}  // namespace

size_t cached_bytes(Device& device) {
  const os::Locked locked(device.mutex);
  return device.cached_bytes;
}

size_t cache_budget(Device& device) {
  const size_t chosen = settings.device_budget;
  if (chosen != Settings::by_device) return std::min(chosen, device.room());
  if (device.serves_links) return device.room() / 8 * (device.shares_host_memory ? 4 : 7);
  return device.room() / (device.shares_host_memory ? 4 : 2);
}

Replica* obtain_replica(Device& device, const ReplicaRequest& request) {
  const size_t budget = cache_budget(device);
  if (request.bytes > budget) return nullptr;
  const auto fits = [&](const Replica* spare) {
    return spare->buffer.size >= request.bytes && spare->buffer.size <= request.at_most;
  };
  do {
    if (Replica* spare = cache_holds_at_most(device, budget) ? take_spare(device, fits) : nullptr) return spare;
    if (Replica* fresh = allocate_within(device, request, budget)) return fresh;
  } while (free_a_spare(device) || (request.may_evict && evict_one(device)));
  return nullptr;
}

void recycle(Replica& replica) {
  Device& device = replica.device();
  bool too_many = false;
  {
    const os::Locked locked(device.mutex);
    device.spare_replicas.push_back(&replica);
    too_many = device.spare_replicas.size() > max_spares;
  }
  if (too_many) free_a_spare(device);
}

bool adopt_replica(Array& array, Replica& replica) {
  if (!attach(array, replica)) {
    recycle(replica);
    return false;
  }
  const os::Locked locked(replica.device().mutex);
  replica.device().cached_arrays.push_back(&array);
  return true;
}

void give_up_replica(Array& array, Replica& replica, OnlyCopy only_copy) {
  detach(array, replica, only_copy);
  {
    const os::Locked locked(replica.device().mutex);
    replica.device().cached_arrays.erase_if([&](const Array* other) { return other == &array; });
  }
  recycle(replica);
}

bool shrink_cache(Device& device, size_t bytes) {
  while (!cache_holds_at_most(device, bytes))
    if (!free_a_spare(device, true) && !evict_one(device)) return false;
  return true;
}

void leave_device(Device& device) {
  for_each_array(Range::everything(), [&](LockedArray& array) {
    if (array->linked) return;
    if (Replica* replica = array->replica_on(device)) give_up_replica(*array, *replica, OnlyCopy::fetch);
    if (array->pin.device == &device) array->unpin();
  });
  shrink_cache(device, 0);
  destroy_copy_queues(device);
}

void untrack(LockedArray& array) {
  while (!array->replicas.empty()) give_up_replica(*array, *array->replicas.back(), OnlyCopy::fetch);
  array->unpin();
  array.remove();
}

}  // namespace gpuvm

#include "linked/managed.h"

#include "memory/device_cache.h"
#include "os/thread.h"

namespace gpuvm::linked {
namespace {

struct Obtained {
  LinkedReplica* replica;  // it counts among its device's unplaced ones until the caller says otherwise
  bool contested;          // there were such replicas, out of eviction's reach, during the search
};

// Of exactly this size, so that arrays fit whenever their sizes do.
Obtained obtain(Device& device, size_t bytes) {
  constexpr unsigned max_searches = 64;
  const auto make = [](Buffer& buffer) -> Replica* { return os::create<LinkedReplica>(buffer, true); };
  // Side by side, two threads could take each other's room, or one could look while the other frees it.
  const os::Locked locked(device.making_room);
  const bool contested = device.unplaced_replicas;
  Replica* replica = nullptr;
  // Uses that end and begin during a search can make every array seem open, though they never all were.
  for (unsigned search = 0; search < max_searches; ++search) {
    const uint64_t before = use_clock;
    if ((replica = obtain_replica(device, {bytes, bytes, true, make})) || use_clock == before) break;
  }
  if (replica) ++device.unplaced_replicas;
  return {as_linked(replica), contested};
}

}  // namespace

void BufferRequest::give_back() {
  for (LinkedReplica* replica : obtained_) {
    Device& device = replica->device();
    recycle(*replica);
    --device.unplaced_replicas;
  }
  obtained_.clear();
}

int BufferRequest::provide(LinkedArray& array, unsigned number) {
  const auto is_wanting = [&](unsigned device) {
    return names(number, device) && !array.replica_on(*device_numbered(device));
  };
  const auto obtained_for = [&](unsigned device) {
    return obtained_.find_if([&](const LinkedReplica* one) {
      return one->number == device && one->buffer.size >= array.bytes.size();
    });
  };
  if (const unsigned* device =
          array.managed.find_if([&](unsigned one) { return is_wanting(one) && !obtained_for(one); })) {
    provided_for_ = &array;
    received_before_ = array.buffers_received;
    wanted_device_ = *device;
    wanted_bytes_ = array.bytes.size();
    return wants_room;
  }
  while (const unsigned* device = array.managed.find_if(is_wanting)) {
    LinkedReplica** found = obtained_for(*device);
    LinkedReplica& replica = **found;
    obtained_.erase(found);
    replica.missed_results.add(array.results);
    Device& owner = replica.device();
    const bool adopted = adopt_replica(array, replica);
    array.buffers_received += adopted;
    --owner.unplaced_replicas;
    if (!adopted) return fail_too_many_buffers();
  }
  give_back();
  if (!array.managed.empty()) mark_used(array);
  return 0;
}

int BufferRequest::make_room(bool idle) {
  Device& device = *device_numbered(wanted_device_);
  const auto [replica, contested] = obtain(device, wanted_bytes_);
  if (replica) {
    // Work that failed is over too, and was another array's.
    replica->pending.erase_if([](const Replica::Pending& work) { return work.fence.has_failed(); });
    if (idle) {
      std::ignore = replica->await({0, replica->buffer.size}, Access::write);
      replica->pending.clear();
      replica->last_write = replica->last_use = 0;
    }
    replica->number = wanted_device_;
    obtained_.push_back(replica);
    return 0;
  }
  // The room may have gone to this very array, or to a thread that will not need it after all.
  if (provided_for_->buffers_received != received_before_) return 0;
  if (wanted_bytes_ > cache_budget(device))
    return fail(GPUVM_EDEVALLOC, "the array is larger than the device budget");
  if (!contested)
    return fail(GPUVM_EDEVALLOC, "the array does not fit on the device beside those in open uses");
  give_back();  // that thread may be waiting for these
  os::pause_after(0);
  return 0;
}

}  // namespace gpuvm::linked

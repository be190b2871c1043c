#include "memory/device_cache.h"

#include <tuple>

#include "device/transfer.h"
#include "memory/array_pins.h"
#include "memory/block_pool.h"
#include "memory/pinning.h"
#include "memory/running_kernels.h"
#include "os/hash.h"
#include "os/launcher.h"
#include "os/settings.h"
#include "os/thread.h"
#include "os/workers.h"

namespace gpuvm {
namespace {

constexpr size_t max_spares = 8;

constinit os::Mutex list_mutex(os::Rank::contexts);
constinit os::NeverDestroyed<os::Vector<Device*>> with_shadows;
constinit std::atomic<unsigned> shortages = 0;
constinit std::atomic<uint64_t> shadows_freed = 0;

void add_cached(Device& device, ptrdiff_t bytes) {
  device.cached_bytes += bytes;
  note_cached(device, bytes);
}

void note_freed(Device& device, size_t bytes) {
  if (!device.serves_links) ++shadows_freed;
  add_cached(device, -static_cast<ptrdiff_t>(bytes));
  ++device.replicas_placed;
}

template <class Predicate>
Replica* take_spare(Device& device, Predicate suits) {
  const os::Locked locked(device.mutex);
  Replica** found = device.spare_replicas.find_if(suits);
  Replica* replica = found ? *found : nullptr;
  if (found) device.spare_replicas.erase(found), ++device.replicas_taken;
  device.unused_spares = std::min(device.unused_spares, device.spare_replicas.size());
  return replica;
}

// A new shadow must not make its transfer wait for another array's kernel.
bool is_ready(Replica& replica) { return replica.device().serves_links || replica.is_idle(); }

// The driver keeps a buffer's memory until the work on it is over.
bool free_a_spare(Device& device, bool await_work = false) {
  Replica* spare =
      take_spare(device, [&](Replica* one) { return await_work || !device.frees_at_once || is_ready(*one); });
  if (spare && await_work) std::ignore = spare->await(Range::everything(), Access::write);
  if (spare) free_replica(*spare);
  return spare;
}

bool has_many_unattached(Device& device) {
  const os::Locked locked(device.mutex);
  return device.lent_replicas >= max_spares ||
         device.spare_replicas.size() + device.lent_replicas >= 2 * max_spares;
}

bool fetch_only_copies(Array& array, const Replica& replica) {
  for (const Run run : array.runs.in(array.pages()))
    if ((run.copies & ~clean_copy) == replica.bit &&
        !try_to_host(array, run.pages, Access::write, Demand::wanted))
      return false;
  return true;
}

// Tries the arrays from the least recently used on.
bool evict_one(Device& device, bool await_work) {
  const FetchFor cause(Need::eviction);
  os::Vector<std::pair<uint64_t, Array*>> candidates;
  {
    const os::Locked locked(device.mutex);
    for (Array* array : device.cached_arrays) candidates.push_back({array->last_used, array});
  }
  while (!candidates.empty()) {
    auto* oldest = std::min_element(candidates.begin(), candidates.end());
    if (await_work) await_downloads(oldest->second);
    const LockedArray array(oldest->second);
    candidates.erase(oldest);
    Replica* replica = array->replica_on(device);
    if (!replica || !replica->owned || replica->in_use() || !(await_work || is_ready(*replica))) continue;
    if (!array->linked && !fetch_only_copies(*array, *replica)) continue;  // lost, but nobody has asked for it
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
    ++device.replicas_taken;
    add_cached(device, static_cast<ptrdiff_t>(bytes));
  }
  if (Buffer* buffer = device.allocate(bytes)) return request.make(*buffer);
  note_freed(device, bytes);
  return nullptr;
}

void shrink_all(Shrink goal) {
  for (const ShadowCaches caches; Device * device : caches)
    shrink_cache(*device, goal == Shrink::to_budget ? cache_budget(*device) : 0);
}

void unlist(Device& device) {
  {
    const os::Locked locked(list_mutex);
    with_shadows->erase_if([&](const Device* other) { return other == &device; });
  }
  forget_device_of_blocks(device);
  await_visits(&device);
  const os::Locked locked(device.mutex);
  device.ranks_on_card.leave();
}

os::Membership membership_of(Device& device) {
  const os::Locked locked(device.mutex);
  return device.ranks_on_card;
}

void join_ranks_on_card(Device& device) {
  if (os::placement().local_ranks == 1 || membership_of(device)) return;
  const uint64_t group = os::hash_of(device.card(), os::job_identity());
  const os::Locked locked(device.mutex);
  if (!device.ranks_on_card) device.ranks_on_card = os::Membership::join(group);
}

// Where they cannot be counted, all of the machine's may be there.
unsigned ranks_on_card(Device& device) {
  const unsigned local_ranks = os::placement().local_ranks;
  const os::Membership member = local_ranks > 1 ? membership_of(device) : os::Membership();
  return member ? member.count().value_or(local_ranks) : 1;
}

}  // namespace

void open_shadow_cache(Device& device) {
  shrink_caches = shrink_all;
  join_ranks_on_card(device);
  const os::Locked locked(list_mutex);
  if (!std::ranges::count(*with_shadows, &device)) with_shadows->push_back(&device);
}

ShadowCaches::ShadowCaches() {
  const os::Locked locked(list_mutex);
  for (Device* device : *with_shadows) ++devices_.push_back(device)->visitors;
}

ShadowCaches::~ShadowCaches() {
  for (Device* device : devices_) --device->visitors;
}

size_t cache_budget(Device& device) {
  const size_t chosen = settings.device_budget, room = device.room();
  const size_t share = device.serves_links ? room / 8 * (device.shares_host_memory ? 4 : 7)
                                           : room / (device.shares_host_memory ? 4 : 2);
  const size_t budget =
      std::min((chosen == Settings::by_device ? share : chosen) / ranks_on_card(device), room);
  return device.serves_links ? budget : std::min(budget, host_budget(device));
}

void free_replica(Replica& replica) {
  Device& device = replica.device();
  const size_t size = replica.buffer.size;
  replica.destroy();
  note_freed(device, size);
  note_progress();
}

void expire_spares(Device& device) {
  const auto unused = [&] {
    const os::Locked locked(device.mutex);
    return std::exchange(device.unused_spares, device.spare_replicas.size());
  };
  size_t left = unused();
  if (left > 0) await_quiet_moment();
  while (left > 0 && free_a_spare(device)) --left;
}

Replica* obtain_replica(Device& device, ReplicaRequest request) {
  request.bytes = align_up(request.bytes, device.granule);
  request.at_most = std::max(request.at_most, request.bytes);
  const size_t budget = cache_budget(device);
  if (request.bytes > budget || (shortages && !device.serves_links)) return nullptr;
  const auto fits = [&](Replica* spare) {
    const auto comes_first = [&](const Replica::Pending& work) { return work.queue == request.in_order_queue; };
    return spare->buffer.size >= request.bytes && spare->buffer.size <= request.at_most &&
           ((request.in_order_queue && std::ranges::all_of(spare->pending, comes_first)) || is_ready(*spare));
  };
  do {
    if (Replica* spare = cache_holds_at_most(device, budget) ? take_spare(device, fits) : nullptr) return spare;
    if (!request.may_evict && has_many_unattached(device)) break;
    if (Replica* fresh = allocate_within(device, request, budget)) return fresh;
  } while (request.may_evict && (free_a_spare(device) || evict_one(device, false)));
  return nullptr;
}

size_t add_spare(Replica& replica) {
  Device& device = replica.device();
  const os::Locked locked(device.mutex);
  device.spare_replicas.push_back(&replica);
  ++device.replicas_placed;
  return device.spare_replicas.size();
}

void recycle(Replica& replica) {
  Device& device = replica.device();
  // A model that is offloaded gives up all its shadows at once, and soon needs as many again.
  constexpr size_t max_spares_with_room = 4096;
  if (add_spare(replica) > (device.knows_room ? max_spares_with_room : max_spares)) free_a_spare(device);
}

bool adopt_replica(Array& array, Replica& replica) {
  if (!attach(array, replica)) {
    recycle(replica);
    return false;
  }
  const os::Locked locked(replica.device().mutex);
  replica.device().cached_arrays.push_back(&array);
  ++replica.device().replicas_placed;
  return true;
}

Replica& take_replica(Array& array, Replica& replica, OnlyCopy only_copy) {
  detach(array, replica, only_copy);
  const os::Locked locked(replica.device().mutex);
  os::Vector<Array*>& arrays = replica.device().cached_arrays;
  *std::ranges::find(arrays, &array) = arrays.back();
  arrays.pop_back();
  ++replica.device().replicas_taken;
  return replica;
}

void give_up_replica(Array& array, Replica& replica, OnlyCopy only_copy) {
  recycle(take_replica(array, replica, only_copy));
}

bool shrink_cache(Device& device, size_t bytes) {
  const size_t before = device.cached_bytes;
  // Another thread may have one in hand, to use it or to free it. The limit is for when this thread is the one.
  for (unsigned pauses_left = 10'000; !cache_holds_at_most(device, bytes);) {
    const bool any_lent = device.lent_replicas;
    const uint64_t placed = device.replicas_placed;
    if (free_a_spare(device, true) || evict_one(device, true)) continue;
    if (!any_lent && (device.replicas_taken == placed || pauses_left-- == 0)) break;
    os::pause_after(0);
  }
  // A driver may let go of the pages on a thread of its own, and the caller is about to need them.
  constexpr unsigned about_a_second = 14;
  for (unsigned attempt = 0; device.cached_bytes < before && dying_buffers && attempt < about_a_second;
       ++attempt)
    os::pause_after(attempt);
  return cache_holds_at_most(device, bytes);
}

DeviceShortage::DeviceShortage() : freed_before_(shadows_freed) {}

DeviceShortage::~DeviceShortage() {
  if (has_begun_) --shortages;
}

bool DeviceShortage::yield(Yield part) {
  if (in_forked_child) return false;
  if (!std::exchange(has_begun_, true)) ++shortages;
  const DriverScope in_driver;
  const os::CancellationDeferred uncancelled;
  bool freed = false;
  for (const ShadowCaches caches; Device * device : caches) {
    const size_t before = device->cached_bytes;
    shrink_cache(*device, part == Yield::half ? before / 2 : 0);
    freed |= device->cached_bytes < before || (before && part == Yield::all);
    if (cache_holds_at_most(*device, 0)) freed |= free_trial_buffers(*device);
  }
  const uint64_t freed_now = shadows_freed;
  return std::exchange(freed_before_, freed_now) != freed_now || freed;
}

Fences unfinished_work(Device& device) {
  Fences fences;
  for_each_array(Range::everything(), [&](const LockedArray& array) {
    if (const Replica* replica = array->replica_on(device))
      replica->for_each_conflict(Range::everything(), Access::write, [&](const Replica::Pending& work) {
        if (!work.fence.is_done()) fences.push_back(work.fence);
      });
  });
  return fences;
}

bool leave_device(Device& device) {
  bool emptied = true;
  for_each_array(Range::everything(), [&](LockedArray& array) {
    if (array->linked) return;
    if (Replica* replica = array->replica_on(device)) {
      if (fetch_only_copies(*array, *replica))
        give_up_replica(*array, *replica, OnlyCopy::fetch);
      else
        emptied = false;
    }
    if (array->edge_pins.device == &device) array->edge_pins.undo();
  });
  if (!emptied) return false;
  unlist(device);
  while (free_a_spare(device, device.frees_at_once)) {
  }
  free_pin_trials(device);
  destroy_copy_queues(device);
  return true;
}

void await_downloads(Array* array, Range dying_pages) {
  if (array->linked) return;
  Fences writers;
  {
    const LockedArray locked(array);
    for (const Range kept : array->pages().around(dying_pages.clip(array->pages())))
      for (FenceRef& writer : array->unfinished_writers(kept)) writers.push_back(std::move(writer));
  }
  std::ignore = wait_for_all(writers);  // the fetch reports a failure
}

void untrack(LockedArray& array) {
  while (!array->replicas.empty()) give_up_replica(*array, *array->replicas.back(), OnlyCopy::fetch);
  unpin(*array);
  array.remove();
}

}  // namespace gpuvm

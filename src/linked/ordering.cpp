#include "linked/ordering.h"

#include "memory/coherence.h"

namespace gpuvm::linked {
namespace {

// Forgets a position that is done. False if the queue refuses to give its fence.
bool add_position(Device& device, QueuePosition& position, Fences& fences) {
  FenceRef fence;
  if (position && !device.fence_at(position, fence)) return false;
  if (fence.is_done())
    position = 0;
  else
    fences.push_back(std::move(fence));
  return true;
}

Fences pending_before(const LinkedArray& array, const Replica& replica, Range offsets, Access access,
                      bool in_own_queue_too) {
  Fences fences;
  for (const LinkedReplica* sharer : array.links()) {
    if (!sharer->shares_buffer(replica)) continue;
    sharer->for_each_conflict(offsets, access, [&](const LinkedReplica::Pending& work) {
      if ((in_own_queue_too || work.in_queue_of != &replica.device()) && !work.fence.is_done())
        fences.push_back(work.fence);
    });
  }
  return fences;
}

}  // namespace

Fences queued_work_before(const LinkedArray& array, const Replica& replica, Range offsets, Access access) {
  return pending_before(array, replica, offsets, access, false);
}

std::optional<Fences> work_before(const LinkedArray& array, const Replica& replica, Range offsets,
                                  Access access) {
  Fences fences = pending_before(array, replica, offsets, access, true);
  for (LinkedReplica* sharer : array.links()) {
    QueuePosition& position = access == Access::write ? sharer->last_use : sharer->last_write;
    if (sharer->shares_buffer(replica) && !add_position(sharer->device(), position, fences)) return {};
  }
  if (fences.find_if([](const FenceRef& fence) { return fence.has_failed(); })) return {};
  return fences;
}

std::optional<Fences> producers_of(const LinkedArray& array, Range pages) {
  Fences all;
  for (const Run run : array.runs.in(pages)) {
    if (run.copies & host_copy) continue;
    const auto some = work_before(array, source_of(array, run.copies), array.offsets(run.pages), Access::read);
    if (!some) return {};
    for (const FenceRef& fence : *some) all.push_back(fence);
  }
  return all;
}

}  // namespace gpuvm::linked

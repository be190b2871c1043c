#include "memory/replica.h"

#include <tuple>

namespace gpuvm {

// Work that failed is over too.
Replica::~Replica() {
  if (owned && device().frees_at_once) std::ignore = await({0, buffer.size}, Access::write);
  buffer.destroy();
}

void Replica::note(Range offsets, Access access, FenceRef fence, const void* in_order_queue) {
  if (access == Access::write || (in_order_queue && fence))
    pending.erase_if([&](const Pending& work) {
      return offsets.contains(work.offsets) &&
             (access == Access::write || (work.access == Access::read && work.queue == in_order_queue));
    });
  // Asking the driver has a price, so finished work is looked for only as the list doubles.
  prune_at_ = std::min(prune_at_, 2 * pending.size() + 1);
  if (pending.size() >= std::max<size_t>(prune_at_, 4)) forget_finished();
  if (fence)
    pending.push_back(
        {.offsets = offsets, .access = access, .fence = std::move(fence), .queue = in_order_queue});
}

void Replica::forget_finished() {
  pending.erase_if([](const Pending& work) { return work.fence.is_done(); });
  prune_at_ = 2 * pending.size();
}

void Replica::forget_failed(Range offsets) {
  pending.erase_if(
      [&](const Pending& work) { return work.offsets.overlaps(offsets) && work.fence.has_failed(); });
}

bool Replica::await(Range offsets, Access access) {
  const QueuePosition position = access == Access::write ? last_use : last_write;
  if (position && !device().wait_for(position)) return false;
  last_write = 0;
  if (access == Access::write) last_use = 0;

  bool succeeded = true;
  for_each_conflict(offsets, access, [&](const Pending& work) { succeeded &= work.fence.wait(); });
  if (succeeded) pending.erase_if([&](const Pending& work) { return work.conflicts_with(offsets, access); });
  return succeeded;
}

}  // namespace gpuvm

#include "memory/replica.h"

#include <bit>
#include <tuple>

#include "device/transfer.h"

namespace gpuvm {

// Work that failed is over too.
Replica::~Replica() {
  if (owned && device().frees_at_once) std::ignore = await({0, buffer.size}, Access::write);
  buffer.destroy();
}

void Replica::note(Range offsets, Access access, FenceRef fence) {
  // Asking the driver has a price, so finished work is looked for only as the list doubles.
  const bool prune = pending.size() >= 4 && std::has_single_bit(pending.size());
  pending.erase_if([&](const Pending& work) {
    return (access == Access::write && offsets.contains(work.offsets)) || (prune && work.fence.is_done());
  });
  if (fence) pending.push_back({offsets, access, std::move(fence)});
}

bool Replica::await(Range offsets, Access access) {
  const DeviceWait waiting;
  const QueuePosition position = access == Access::write ? last_use : last_write;
  if (position && !device().wait_for(position)) return false;
  last_write = 0;
  if (access == Access::write) last_use = 0;

  bool succeeded = true;
  for_each_conflict(offsets, access, [&](const Pending& work) { succeeded &= work.fence.wait(); });
  if (succeeded) pending.erase_if([](const Pending& work) { return work.fence.is_done(); });
  return succeeded;
}

}  // namespace gpuvm

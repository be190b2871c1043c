#include "linked/orphaned_fences.h"

#include <tuple>

namespace gpuvm::linked {
namespace {

// Work that failed is over too, and was no use of the array that adopts it.
class Ending final : public Fence {
 public:
  explicit Ending(FenceRef work) : work_(std::move(work)) {}

  bool is_done() override { return work_.is_over(); }
  void* native() override { return work_.native(); }

  bool wait() override {
    std::ignore = work_.wait_for_own_copy();  // the caller's FenceRef shows the wait
    return true;
  }

 private:
  void destroy() override { os::destroy(this); }

  FenceRef work_;
};

struct Orphan {
  uint64_t serial;
  Footprint footprint;
  LinkedReplica::Pending work;
};

constexpr size_t few = 16;

constinit os::Mutex mutex(os::Rank::device);
constinit os::NeverDestroyed<os::Vector<Orphan>> orphans;
constinit std::atomic<uint64_t> latest_serial = 0;
constinit size_t prune_at = few;

void keep(Footprint footprint, LinkedReplica::Pending work) {
  if (work.fence.is_done()) return;
  work.fence = FenceRef(os::create<Ending>(std::move(work.fence)));
  const os::Locked locked(mutex);
  if (orphans->size() >= prune_at) {
    orphans->erase_if([](const Orphan& earlier) { return earlier.work.fence.is_done(); });
    prune_at = 2 * orphans->size() + few;
  }
  orphans->push_back({++latest_serial, footprint, std::move(work)});
}

}  // namespace

void orphan_fences(LinkedReplica& replica) {
  const Footprint footprint = replica.buffer.footprint;
  for (const LinkedReplica::Pending& work : replica.pending)
    if (!work.is_adopted) keep(footprint, work);
  for (const auto& [position, access] :
       {std::pair(replica.last_use, Access::read), {replica.last_write, Access::write}})
    if (FenceRef fence; position && replica.device().fence_at(position, fence))
      keep(footprint, {{}, access, std::move(fence), &replica.device()});
}

void adopt_orphaned_fences(LinkedReplica& replica) {
  if (replica.owned || replica.adopted == latest_serial) return;
  const os::Locked locked(mutex);
  for (const auto& [serial, footprint, work] : *orphans)
    if (serial > replica.adopted && footprint.overlaps(replica.buffer.footprint) && !work.fence.is_done())
      replica.pending.push_back({{0, replica.buffer.size}, work.access, work.fence, work.in_queue_of, true});
  replica.adopted = latest_serial;
}

}  // namespace gpuvm::linked

#include "linked/queued_uses.h"

#include "linked/ordering.h"

namespace gpuvm::linked {
namespace {

// Of nested uses a reader, so that the writer counts as open until the last end.
LinkedReplica::QueuedUse* use_in(const Queue& queue, const LinkedReplica& replica, Range bytes) {
  LinkedReplica::QueuedUse* found = nullptr;
  for (LinkedReplica::QueuedUse& open : replica.queued_uses)
    if (open.queue == queue.handle && open.bytes == bytes && (!found || open.access == Access::read))
      found = &open;
  return found;
}

}  // namespace

bool races(const LinkedReplica& replica, const Queue& queue, Use use) {
  return replica.queued_uses.find_if([&](const LinkedReplica::QueuedUse& open) {
    return open.queue != queue.handle && open.bytes.overlaps(use.bytes) &&
           (open.access == Access::write || use.usage != Usage::read);
  });
}

bool begin_in(Queue& queue, LinkedArray& array, LinkedReplica& replica, Use use) {
  const Access access = access_of(use.usage);
  const std::optional<Fences> earlier = work_before(array, replica, array.offsets(use.bytes), access);
  if (!earlier || !queue.wait_for(*earlier)) return false;
  replica.queued_uses.push_back({queue.handle, use.bytes, access});
  return true;
}

bool is_open_in(const Queue* queue, const LinkedArray& array, const LinkedReplica& replica, Range bytes) {
  if (queue) return use_in(*queue, replica, bytes);
  const LinkedReplica::Part* part =
      replica.parts.find_if([&](const LinkedReplica::Part& one) { return one.bytes == bytes; });
  const unsigned open = part ? part->open_uses : bytes == array.bytes ? replica.open_uses : 0;
  return open > std::ranges::count(replica.queued_uses, bytes, &LinkedReplica::QueuedUse::bytes);
}

bool end_in(Queue& queue, LinkedArray& array, LinkedReplica& replica, Range bytes) {
  FenceRef done = queue.record();
  if (!done) return false;
  replica.queued_uses.erase(use_in(queue, replica, bytes));
  replica.note(array.offsets(bytes), open_access(array, replica, bytes).value_or(Access::write),
               std::move(done));
  return true;
}

}  // namespace gpuvm::linked

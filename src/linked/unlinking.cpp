// Ending links, and dropping one side's data.
#include <tuple>

#include "linked/lookup.h"
#include "linked/orphaned_fences.h"
#include "linked/parts.h"
#include "linked/uses.h"
#include "memory/array_pins.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"

using namespace gpuvm;
using namespace gpuvm::linked;

namespace {

// So that the results of a kernel whose end was forgotten are not lost.
void end_all_uses(LinkedArray& array, LinkedReplica& replica) {
  while (replica.in_use())
    std::ignore = end_use(array, replica, replica.open_uses ? array.bytes : replica.parts.back().bytes);
}

void remove_replica(LinkedArray& array, LinkedReplica& replica, OnlyCopy only_copy) {
  if (only_copy == OnlyCopy::fetch && replica.in_use() && !forget_vanished_pages(array))
    end_all_uses(array, replica);
  if (replica.open_uses) array.writing = array.unwatched = false;
  replica.open_uses = 0;
  replica.parts.clear();
  if (replica.owned) return give_up_replica(array, replica, only_copy);
  detach(array, replica, only_copy);
  orphan_fences(replica);
  for (LinkedReplica* other : array.links())
    if (other->shares_buffer(replica)) adopt_orphaned_fences(*other);
  replica.destroy();
}

// Forgets the copies in buffers that the program has freed. False if one has results that nobody else has.
bool forget_freed_buffers(LinkedArray& array, unsigned number) {
  for (LinkedReplica* replica : replicas_named(array, number)) {
    if (!runtime()->back_end->is_gone(replica->buffer)) continue;
    forget_vanished_pages(array);
    if (replica->in_use() && is_being_written(array, array.bytes)) return false;
    for (const Run run : array.runs.in(array.pages()))
      if (run.copies == replica->bit) return false;
    remove_copies(array, replica->bit, OnlyCopy::discard);
  }
  return true;
}

int prefer_device(LinkedArray& array, const os::Vector<LinkedReplica*>& replicas) {
  if (replicas.empty()) return fail(GPUVM_ESTATE, "the managed array has no buffer on that device now");
  if (replicas.size() > 1) return fail(GPUVM_EARG, "only one device's bytes can be the truth");
  if (conflicts(array, replicas[0]->number, {array.bytes, Usage::overwrite}))
    return fail(GPUVM_ESTATE, "a use of the array is open on another device");
  if (prefer_replica(array, *replicas[0])) return 0;
  return fail(GPUVM_EAPI, "the array's edges could not be read from the device");
}

}  // namespace

void linked::remove_links(LockedArray& locked, unsigned number, OnlyCopy only_copy) {
  LinkedArray& array = as_linked(*locked);
  const FetchFor cause(Need::unlink);
  ++array.generation;
  for (LinkedReplica* replica : replicas_named(array, number)) remove_replica(array, *replica, only_copy);
  array.managed.erase_if([&](unsigned managed) { return names(number, managed); });
  const bool is_last = !is_linked_on(array, GPUVM_ALL_DEVICES);
  if (is_last || array.pin_of(*device_numbered(number), array.pages())) unpin(array);
  if (is_last) locked.remove();
}

int gpuvm_unlink(void* hostptr, unsigned idev) {
  if (const int error = check_devices(idev)) return error;
  if (!hostptr || in_forked_child) return 0;
  LockedLinkedArray array(hostptr);
  if (!array) return fail_unknown_address();
  if (replicas_named(*array, idev).find_if([](const LinkedReplica* one) { return !one->queued_uses.empty(); }))
    return fail(GPUVM_ESTATE, "a use that named its queue is still open");
  // The pages stay protected, so only a program that does read them is stopped.
  if (sync_at_unlink && !forget_freed_buffers(*array, idev))
    return fail(GPUVM_EAPI, "the array's results were freed on the device; gpuvm_discard gives them up");
  remove_links(array.locked, idev, sync_at_unlink ? OnlyCopy::fetch : OnlyCopy::discard);
  return 0;
}

int gpuvm_discard(void* ptr, int flags, unsigned dev) {
  if (!ptr) return fail_null_address();
  if (const int error = check_devices(dev)) return error;
  const int place = flags & ~GPUVM_API;
  if (place != GPUVM_ON_HOST && place != GPUVM_ON_DEVICE)
    return fail(GPUVM_EARG, "the flags are not exactly one of GPUVM_ON_HOST and GPUVM_ON_DEVICE");
  const LockedLinkedArray array(ptr);
  if (const int error = check_link(array, dev)) return error;
  const os::Vector<LinkedReplica*> replicas = replicas_named(*array, dev);
  if (place == GPUVM_ON_HOST) return prefer_device(*array, replicas);
  ++array->generation;
  for (LinkedReplica* replica : replicas) {
    remove_copies(*array, replica->bit, OnlyCopy::discard);
    replica->edges.clear();
  }
  return 0;
}

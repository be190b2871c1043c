// The brackets around a kernel. Each counts as asking for the copy that a program without gpuvm would make
// there.
#include "device/transfer.h"
#include "linked/managed.h"
#include "linked/named_queue.h"
#include "linked/ordering.h"
#include "linked/orphaned_fences.h"
#include "linked/queued_uses.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "os/mappings.h"
#include "stats/call_site.h"

using namespace gpuvm;
using namespace gpuvm::linked;

namespace {

// What a call names: some bytes, or with no size the whole array around the address.
struct Target {
  const void* pointer;
  std::optional<size_t> size;
  unsigned number;
  Queue* queue = nullptr;  // without one, the host does the waiting

  bool is_plain() const { return !size && !queue; }

  int check() const {
    if (!pointer) return fail_null_address();
    return size == 0 ? fail(GPUVM_EARG, "the size is zero") : check_devices(number);
  }

  int check_in(const LockedLinkedArray& array) const {
    if (const int error = check_link(array, number)) return error;
    return check_extent(*array, pointer, size.value_or(0));
  }

  Range bytes_of(const LinkedArray& array) const {
    if (!size) return array.bytes;
    const Range bytes = Range::of(pointer, *size);
    return {bytes.begin, bytes.end == array.bytes.begin + array.given_size ? array.bytes.end : bytes.end};
  }
};

std::optional<Usage> usage_of(int flags) {
  switch (flags & ~GPUVM_API) {
    case GPUVM_READ_ONLY: return Usage::read;
    case GPUVM_WRITE_ONLY: return Usage::overwrite;
    case GPUVM_READ_WRITE: return Usage::update;
    default: return {};
  }
}

void ask_for(Direction direction, LinkedArray& array, size_t bytes) {
  count(direction == Direction::upload ? Counter::upload_requested : Counter::download_requested, bytes);
  if (!recording) return;
  count(Counter::transfers);  // only reports show it, and a resident array's brackets must stay cheap
  const Range pages = array.bytes.inner(os::page_size());
  array.sites.note(direction, array.bytes, pages, std::min(bytes, pages.size()));
}

void count_upload(LinkedArray& array, const Target& target, Usage usage) {
  if (usage != Usage::overwrite && array.flow != Flow::to_host)
    ask_for(Direction::upload, array, target.size.value_or(array.given_size));
}

size_t download_size(const LinkedArray& array, const Target& target) {
  return array.flow == Flow::to_device ? 0 : target.size.value_or(array.given_size);
}

int fail_copy() { return fail(GPUVM_EAPI, "a copy, or a kernel that it waited for, failed on the device"); }

int check_use(const LinkedArray& array, const Target& target, Use use) {
  if (array.post_copy && use.bytes != array.bytes)
    return fail(GPUVM_ESTATE, "an array with a post-copy hook can only be used whole");
  unsigned links = 0;
  for (unsigned device = 0; device < runtime()->devices.size(); ++device) {
    if (!names(target.number, device) || !is_linked_on(array, device)) continue;
    if (++links > 1 && use.usage != Usage::read)
      return fail(GPUVM_ESTATE, "only one device at a time can write the same bytes");
    if (conflicts(array, device, use))
      return fail(GPUVM_ESTATE, "a use of these bytes is open on another device, and one of the two writes");
    const LinkedReplica* replica = array.link_on(*device_numbered(device));
    if (replica && target.queue && races(*replica, *target.queue, use))
      return fail(GPUVM_ESTATE, "a use of these bytes is open in another queue, and one of the two writes");
    if (array.flow == Flow::to_host && use.usage != Usage::overwrite &&
        (replica ? replica->missed_results : array.results).overlaps(use.bytes))
      return fail(GPUVM_ESTATE, "the one-way array's last result has left this device, or was made on another");
  }
  return 0;
}

// A kernel whose queue is not named cannot be made to wait for the work in other queues.
Fences work_for_host_to_await(const LinkedArray& array, const Target& target, Use use) {
  Fences all;
  if (target.queue) return all;
  for (const LinkedReplica* replica : replicas_named(array, target.number))
    for (const FenceRef& fence :
         queued_work_before(array, *replica, array.offsets(use.bytes), access_of(use.usage)))
      all.push_back(fence);
  return all;
}

enum class Purpose : uint8_t { kernel, prefetch };

// Every replica that the target names has a buffer.
int make_ready(LinkedArray& array, const Target& target, Use use, Purpose purpose) {
  const OrderedBy ordered(array, target.queue);
  const os::Vector<LinkedReplica*> replicas = replicas_named(array, target.number);
  for (LinkedReplica* replica : replicas)
    if (!make_current(array, *replica, use)) return fail_copy();
  if (target.queue && !begin_in(*target.queue, array, *replicas[0], use)) return fail_copy();
  if (purpose == Purpose::kernel) {
    // The program may have made the memory writable since it was linked.
    if (array.read_only && use.usage != Usage::read)
      array.read_only = os::least_protection(array.bytes) != os::Protection::read_write;
    for (LinkedReplica* replica : replicas) {
      begin_use(array, *replica, use);
      count_upload(array, target, use.usage);
    }
  }
  // Finished work would keep the fast path closed.
  if (!target.queue)
    for (LinkedReplica* replica : array.links())
      replica->pending.erase_if([](const LinkedReplica::Pending& work) { return work.fence.is_done(); });
  array.fast_path.remember(replicas[0]->number, replicas[0]->buffer.handle);
  open_fast_path(array, *replicas[0]);
  return 0;
}

// Makes room, and waits for other queues, with the array unlocked.
int bring_to_devices(const Target& target, Usage usage, Purpose purpose) {
  const os::CancellationDeferred uncancelled;
  std::ignore = start_runtime();  // it has started, but may have to catch up
  for (BufferRequest request;;) {
    Fences awaited;
    {
      const LockedLinkedArray array(target.pointer);
      if (const int error = target.check_in(array)) return error;
      const Use use{target.bytes_of(*array), usage};
      if (const int error = check_use(*array, target, use)) return error;
      const int provided = request.provide(*array, target.number);
      if (provided < 0) return provided;
      if (provided != BufferRequest::wants_room) {
        for (LinkedReplica* replica : array->links()) adopt_orphaned_fences(*replica);
        if (purpose == Purpose::kernel) awaited = work_for_host_to_await(*array, target, use);
        if (awaited.empty()) return make_ready(*array, target, use, purpose);
      }
    }
    if (!wait_for_all(awaited)) return fail_copy();
    if (const int error = awaited.empty() ? request.make_room(!target.queue) : 0) return error;
  }
}

int begin(const Target& target, int flags) {
  const CallScope scope("gpuvm_kernel_begin");
  if (const int error = target.check()) return error;
  const std::optional<Usage> usage = usage_of(flags);
  if (!usage) return fail_usage();
  LinkedArray* array = target.is_plain() ? find_unlocked(target.pointer) : nullptr;
  if (array && array->fast_path.begin(target.number, access_of(*usage))) {
    if (array->last_used.load(std::memory_order_relaxed)) mark_used(*array);
    count_upload(*array, target, *usage);
    return 0;
  }
  return bring_to_devices(target, *usage, Purpose::kernel);
}

bool end_by_fast_path(const Target& target) {
  if (!target.is_plain() || is_all_devices(target.number)) return false;
  LinkedArray* array = find_unlocked(target.pointer);
  if (!array) return false;
  const size_t result_bytes = download_size(*array, target);
  const std::optional<Access> ended = array->fast_path.end(target.number, *device_numbered(target.number));
  if (ended == Access::write && result_bytes) {
    ask_for(Direction::download, *array, result_bytes);
    count(Counter::deferred);
  }
  return ended.has_value();
}

int end(const Target& target) {
  const CallScope scope("gpuvm_kernel_end");
  if (const int error = target.check()) return error;
  if (end_by_fast_path(target)) return 0;
  const LockedLinkedArray array(target.pointer);
  if (const int error = target.check_in(array)) return error;
  const Range bytes = target.bytes_of(*array);
  os::Vector<LinkedReplica*> replicas = replicas_named(*array, target.number);
  replicas.erase_if(
      [&](const LinkedReplica* replica) { return !is_open_in(target.queue, *array, *replica, bytes); });
  if (replicas.empty())
    return fail(GPUVM_ERROR, "no use of exactly these bytes is open on that device and queue");
  if (target.queue && !end_in(*target.queue, *array, *replicas[0], bytes))
    return fail(GPUVM_EAPI, "the driver cannot record an event in the queue");
  const OrderedBy ordered(*array, target.queue);
  if (open_access(*array, *replicas[0], bytes) == Access::write)
    ask_for(Direction::download, *array, download_size(*array, target));
  bool landed = true;
  for (LinkedReplica* replica : replicas) landed &= end_use(*array, *replica, bytes);
  open_fast_path(*array, *replicas[0]);
  return landed ? 0 : fail_copy();
}

template <class Bracket>
int in_queue(Target target, void* handle, Bracket bracket) {
  if (const int error = target.check()) return error;
  const NamedQueue named(target.number, handle);
  if (!named) return named.error;
  target.queue = &*named;
  return bracket(target);
}

}  // namespace

int gpuvm_kernel_begin(void* hostptr, unsigned idev, int flags) { return begin({hostptr, {}, idev}, flags); }

int gpuvm_kernel_end(void* hostptr, unsigned idev) { return end({hostptr, {}, idev}); }

int gpuvm_kernel_begin_range(void* ptr, size_t nbytes, unsigned idev, int flags) {
  return begin({ptr, nbytes, idev}, flags);
}

int gpuvm_kernel_end_range(void* ptr, size_t nbytes, unsigned idev) { return end({ptr, nbytes, idev}); }

int gpuvm_kernel_begin_on(void* hostptr, unsigned idev, int flags, void* queue) {
  return in_queue({hostptr, {}, idev}, queue, [&](const Target& target) { return begin(target, flags); });
}

int gpuvm_kernel_end_on(void* hostptr, unsigned idev, void* queue) {
  return in_queue({hostptr, {}, idev}, queue, end);
}

int gpuvm_kernel_begin_range_on(void* ptr, size_t nbytes, unsigned idev, int flags, void* queue) {
  return in_queue({ptr, nbytes, idev}, queue, [&](const Target& target) { return begin(target, flags); });
}

int gpuvm_kernel_end_range_on(void* ptr, size_t nbytes, unsigned idev, void* queue) {
  return in_queue({ptr, nbytes, idev}, queue, end);
}

int gpuvm_prefetch(void* ptr, size_t nbytes, unsigned idev) {
  const CallScope scope("gpuvm_prefetch");
  const Target target{ptr, nbytes, idev};
  if (const int error = target.check()) return error;
  return bring_to_devices(target, Usage::read, Purpose::prefetch);
}

#include "linked/replica_copies.h"

#include "device/continuation.h"
#include "device/transfer.h"
#include "linked/ordering.h"
#include "stats/counters.h"

namespace gpuvm::linked {
namespace {

constinit std::atomic<size_t> bytes_set_aside = 0;

void note_copy(LinkedReplica& replica, Range offsets, Access access, const FenceRef& copied) {
  replica.note(offsets, access, copied);
  replica.copies.erase_if([](const FenceRef& fence) { return fence.is_done(); });
  replica.copies.push_back(copied);
}

// This and the next three return the copy's fence, or none if it could not be arranged.
FenceRef copy_in(Queue& queue, const Fences& earlier, Buffer& from, size_t from_offset, Buffer& to,
                 Range offsets) {
  if (!queue.wait_for(earlier) || !queue.copy(from, from_offset, to, offsets)) return {};
  if (from.handle != to.handle) count(Counter::device_copied, offsets.size());
  return queue.record();
}

FenceRef upload_by_device(Queue& queue, const Fences& earlier, Buffer& to, Range offsets, Range host,
                          Pinned pinned) {
  Buffer* aside = to.device.allocate(offsets.size());
  if (!aside) return {};
  FenceRef copied;
  if (transfer(*aside, Direction::upload, 0, host, pinned))
    copied = copy_in(queue, earlier, *aside, 0, to, offsets);
  run_after(only(copied), [aside](bool) { return aside->destroy(), true; });
  return copied;
}

FenceRef upload_by_worker(Fences& earlier, Buffer& to, Range offsets, Range host) {
  os::Scratch aside(offsets.size());
  if (!aside) return {};
  memcpy(aside.bytes().data(), host.data(), offsets.size());
  return run_after(std::move(earlier), [&to, offsets, aside = std::move(aside)](bool may_start) mutable {
    const os::Scratch used = std::move(aside);
    return may_start && transfer(to, Direction::upload, offsets.begin, used.bytes(), {});
  });
}

// A host that runs far ahead of its kernels must not fill the device with inputs that wait their turn.
FenceRef upload_later(Queue& queue, Fences& earlier, Buffer& to, Range offsets, Range host, Pinned pinned) {
  if (bytes_set_aside > to.device.memory_bytes / 8) return {};
  FenceRef copied = queue.reaches(to) ? upload_by_device(queue, earlier, to, offsets, host, pinned)
                                      : upload_by_worker(earlier, to, offsets, host);
  bytes_set_aside += offsets.size();
  run_after(only(copied), [size = offsets.size()](bool) { return bytes_set_aside -= size, true; });
  return copied;
}

bool upload_as_is(LinkedArray& array, LinkedReplica& replica, size_t offset, Range host, Pinned pinned) {
  const Range offsets = Range{offset, offset + host.size()}.clip({0, replica.buffer.size});
  if (array.queue) {
    std::optional<Fences> earlier = work_before(array, replica, offsets, Access::write);
    if (!earlier) return false;
    const FenceRef copied = earlier->empty()
                                ? FenceRef{}
                                : upload_later(*array.queue, *earlier, replica.buffer, offsets, host, pinned);
    if (copied) {
      note_copy(replica, offsets, Access::write, copied);
      return true;
    }
    if (!wait_for_all(*earlier)) return false;
  }
  return array.Array::upload(replica, offset, host, pinned);
}

// Through the host's memory, if the devices cannot reach each other.
bool relay(Buffer& from, Buffer& to, Range offsets) {
  if (const BorrowedQueue queue(to.device);
      queue && to.copy_from(*queue, from, offsets.begin, offsets.size())) {
    count(Counter::device_copied, from.bytes_in(offsets));
    return true;
  }
  const os::Scratch between(offsets.size());
  return between && transfer(from, Direction::download, offsets.begin, between.bytes(), {}) &&
         transfer(to, Direction::upload, offsets.begin, between.bytes(), {});
}

}  // namespace

bool upload_in_order(LinkedArray& array, LinkedReplica& replica, size_t offset, Range host, Pinned pinned) {
  if (!array.post_copy.has_patches()) return upload_as_is(array, replica, offset, host, pinned);
  const Address begin = array.bytes.begin + offset;
  const Range words = Range{begin, begin + host.size()}.outer(sizeof(uint64_t)).clip(array.bytes);
  const os::Scratch unpatched(words.size());
  if (!unpatched) return false;
  array.post_copy.copy_unpatched(words, unpatched.bytes());
  return upload_as_is(array, replica, array.offsets(words).begin, unpatched.bytes(), {});
}

bool copy_in_order(LinkedArray& array, LinkedReplica& source, LinkedReplica& target, Range offsets) {
  if (!array.queue) return false;
  std::optional<Fences> earlier = work_before(array, source, offsets, Access::read);
  const std::optional<Fences> on_target = work_before(array, target, offsets, Access::write);
  if (!earlier || !on_target) return false;
  for (const FenceRef& fence : *on_target) earlier->push_back(fence);

  Buffer &from = source.buffer, &to = target.buffer;
  FenceRef copied;
  if (array.queue->reaches(from) && array.queue->reaches(to))
    copied = copy_in(*array.queue, *earlier, from, offsets.begin, to, offsets);
  else if (!earlier->empty())
    copied = run_after(std::move(*earlier),
                       [&from, &to, offsets](bool may_start) { return may_start && relay(from, to, offsets); });
  if (!copied) return false;
  note_copy(source, offsets, Access::read, copied);
  note_copy(target, offsets, Access::write, copied);
  // Fetches take the first replica that will do, and the target has more to wait for.
  std::iter_swap(array.replicas.begin(), std::find(array.replicas.begin(), array.replicas.end(), &source));
  return true;
}

}  // namespace gpuvm::linked

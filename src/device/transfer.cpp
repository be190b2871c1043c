#include "device/transfer.h"

#include <cstring>

#include "os/thread.h"
#include "os/workers.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

// A driver copies ordinary memory through its own pinned memory on one thread. A few threads that each do the
// same, a piece at a time, are twice as fast; more only queue up inside the driver.
constexpr size_t piece_bytes = 1 * MiB;
constexpr unsigned max_copying_threads = 4;
constexpr unsigned max_staging_queues = 16;

constinit thread_local uint64_t copying_ns = 0;

bool has_staging(Device& device, CopyQueue& queue) {
  if (!queue.staging && device.staging_queues++ < max_staging_queues) {
    queue.staging = queue.allocate_staging(piece_bytes);
    if (!queue.staging) device.staging_queues = max_staging_queues;
  }
  device.staging_queues = std::min(device.staging_queues.load(), max_staging_queues);
  return queue.staging;
}

bool transfer_piece(Buffer& buffer, CopyQueue& queue, Direction direction, size_t offset, Range host) {
  if (!has_staging(buffer.device, queue)) return buffer.transfer(queue, direction, offset, host);
  if (direction == Direction::upload) memcpy(queue.staging, host.data(), host.size());
  if (!buffer.transfer(queue, direction, offset, Range::of(queue.staging, host.size()))) return false;
  if (direction == Direction::download) buffer.deliver(offset, queue.staging, host);
  return true;
}

bool transfer_staged(Buffer& buffer, Direction direction, size_t offset, Range host) {
  const size_t pieces = (host.size() + piece_bytes - 1) / piece_bytes;
  std::atomic<size_t> next = 0;
  std::atomic<size_t> landed = 0;
  const auto threads = std::min<size_t>({pieces, max_copying_threads, worker_processors()});
  share_work(threads, [&] {
    const BorrowedQueue queue(buffer.device);
    for (size_t index = 0; queue && (index = next++) < pieces;) {
      const size_t done = index * piece_bytes;
      const Range piece = Range::of(host.data() + done, piece_bytes).clip(host);
      if (transfer_piece(buffer, *queue, direction, offset + done, piece)) ++landed;
    }
  });
  return landed == pieces;
}

bool transfer_in_host_memory(const Buffer& buffer, Direction direction, size_t offset, Range host) {
  char* const first = buffer.host_address();
  if (first && direction == Direction::upload) memcpy(first + offset, host.data(), host.size());
  if (first && direction == Direction::download) memcpy(host.data(), first + offset, host.size());
  return first;
}

bool transfer_whole(Buffer& buffer, Direction direction, size_t offset, Range host) {
  const BorrowedQueue queue(buffer.device);
  return queue && buffer.transfer(*queue, direction, offset, host);
}

}  // namespace

BorrowedQueue::BorrowedQueue(Device& device) : device_(device) {
  {
    const os::Locked locked(device.mutex);
    if (!device.idle_queues.empty()) queue_ = device.idle_queues.pop_back();
  }
  if (!queue_) queue_ = device.create_copy_queue();
}

BorrowedQueue::~BorrowedQueue() {
  const os::Locked locked(device_.mutex);
  if (queue_) device_.idle_queues.push_back(queue_);
}

void destroy_copy_queues(Device& device) {
  while (!device.idle_queues.empty()) device.idle_queues.pop_back()->destroy();
  device.staging_queues = 0;
}

uint64_t copying_ns_of_this_thread() { return copying_ns; }

bool wait_for_all(const Fences& fences) { return std::ranges::all_of(fences, &FenceRef::wait); }

bool transfer(Buffer& buffer, Direction direction, size_t offset, Range host, bool pinned) {
  host = host.clip(Range::of(host.data(), Range{offset, buffer.size}.size()));
  if (host.empty()) return true;
  const uint64_t start = timing_enabled ? os::now_ns() : 0;
  const bool staged = !pinned && !buffer.device.shares_host_memory && host.size() >= 2 * piece_bytes;
  // A copy that failed may have been short of something that a plain one does not need.
  if (!transfer_in_host_memory(buffer, direction, offset, host) &&
      !(staged && transfer_staged(buffer, direction, offset, host)) &&
      !transfer_whole(buffer, direction, offset, host))
    return false;
  count(direction == Direction::upload ? Counter::uploaded : Counter::downloaded,
        buffer.bytes_in({offset, offset + host.size()}));
  if (pinned) count(Counter::pinned_moved, host.size());
  if (start) {
    const uint64_t elapsed = os::now_ns() - start;
    count(Counter::host_copy_ns, elapsed);
    copying_ns += elapsed;
  }
  return true;
}

}  // namespace gpuvm

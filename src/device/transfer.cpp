#include "device/transfer.h"

#include <bit>
#include <cstring>

#include "os/scratch.h"
#include "os/thread.h"
#include "os/workers.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

// A driver copies ordinary memory through its own pinned memory on one thread. A few threads that each do the
// same, a piece at a time, are three times as fast. More help only with the faults on fresh pages.
constexpr size_t piece_bytes = os::huge_page_size, least_piece_bytes = 512 * KiB;
constexpr unsigned usual_threads = 4, most_threads = 8;
constexpr unsigned max_staging_queues = 16;

constinit thread_local uint64_t copying_ns = 0;

bool has_staging(Device& device, CopyQueue& queue) {
  if (!queue.staging && device.staging_queues++ < max_staging_queues) {
    queue.staging = queue.allocate_staging(piece_bytes);
    if (queue.staging)
      count_extra_memory(Side::host, piece_bytes);
    else
      device.staging_queues = max_staging_queues;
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

// Calls `move` with a queue and some offsets, on several threads, until all are done. Pieces end where the
// host's huge pages do, or two threads would each clear one at the first touch.
template <class Move>
bool for_each_piece(Device& device, Range offsets, Address first_on_host, Move move) {
  const size_t size =
      std::clamp(std::bit_floor(offsets.size() / usual_threads), least_piece_bytes, piece_bytes);
  const size_t threads = std::clamp<size_t>(offsets.size() / size / 4, usual_threads, most_threads);
  std::atomic<size_t> landed = 0;
  share_pieces({first_on_host, first_on_host + offsets.size()}, size, threads, [&](Range piece) {
    const size_t offset = offsets.begin + (piece.begin - first_on_host);
    if (const BorrowedQueue queue(device); queue && move(*queue, Range{offset, offset + piece.size()}))
      landed += piece.size();
  });
  return landed == offsets.size();
}

bool transfer_staged(Buffer& buffer, Direction direction, size_t offset, Range host) {
  return for_each_piece(buffer.device, {offset, offset + host.size()}, host.begin,
                        [&](CopyQueue& queue, Range piece) {
                          return transfer_piece(buffer, queue, direction, piece.begin,
                                                Range::of(host.data() + (piece.begin - offset), piece.size()));
                        });
}

bool transfer_rows(Buffer& buffer, CopyQueue& queue, Direction direction, Range piece, const HostLayout& host) {
  const os::Scratch unpinned = has_staging(buffer.device, queue) ? os::Scratch() : os::Scratch(piece.size());
  const Range packed = Range::of(queue.staging ? queue.staging : unpinned.bytes().data(), piece.size());
  const bool up = direction == Direction::upload;
  if (!packed.begin || (!up && !buffer.transfer(queue, direction, piece.begin, packed))) return false;
  for (size_t done = 0; done < piece.size();) {
    const Range row = host.row_from(piece.begin + done);
    const size_t bytes = std::min(row.size(), piece.size() - done);
    up ? memcpy(packed.data() + done, row.data(), bytes) : memcpy(row.data(), packed.data() + done, bytes);
    done += bytes;
  }
  return !up || buffer.transfer(queue, direction, piece.begin, packed);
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

bool transfer_unpinned(Buffer& buffer, Direction direction, size_t offset, Range host) {
  const bool staged = !buffer.device.shares_host_memory && host.size() >= piece_bytes;
  // A copy that failed may have been short of something that a plain one does not need.
  return host.empty() || transfer_in_host_memory(buffer, direction, offset, host) ||
         (staged && transfer_staged(buffer, direction, offset, host)) ||
         transfer_whole(buffer, direction, offset, host) ||
         (direction == Direction::download && buffer.rescue(offset, host));
}

bool transfer_uncounted(Buffer& buffer, Direction direction, size_t offset, Range host, Pinned pinned) {
  const Range inside = pinned.part_of(host, direction);
  const auto offset_of = [&](Range part) { return offset + (part.begin - host.begin); };
  for (const Range rest : host.around(inside))
    if (!transfer_unpinned(buffer, direction, offset_of(rest), rest)) return false;
  return inside.empty() || transfer_whole(buffer, direction, offset_of(inside), pinned.alias_of(inside));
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
  while (!device.idle_queues.empty()) {
    CopyQueue* const queue = device.idle_queues.pop_back();
    if (queue->staging) count_extra_memory(Side::host, -static_cast<ptrdiff_t>(piece_bytes));
    queue->destroy();
  }
  device.staging_queues = 0;
}

uint64_t copying_ns_of_this_thread() { return copying_ns; }

bool wait_for_all(const Fences& fences) { return std::ranges::all_of(fences, &FenceRef::wait); }

bool transfer(Buffer& buffer, Direction direction, size_t offset, Range host, Pinned pinned) {
  host = host.clip(Range::of(host.data(), Range{offset, buffer.size}.size()));
  if (host.empty()) return true;
  const uint64_t start = timing_enabled ? os::now_ns() : 0;
  if (!transfer_uncounted(buffer, direction, offset, host, pinned)) return false;
  count(direction == Direction::upload ? Counter::uploaded : Counter::downloaded,
        buffer.bytes_in({offset, offset + host.size()}));
  count(Counter::pinned_moved, pinned.part_of(host, direction).size());
  if (start) {
    const uint64_t elapsed = os::now_ns() - start;
    count(Counter::host_copy_ns, elapsed);
    copying_ns += elapsed;
  }
  return true;
}

bool transfer_packed(Buffer& buffer, Direction direction, const HostLayout& host, Pinned pinned) {
  if (host.is_dense()) return transfer_uncounted(buffer, direction, 0, host.span(), pinned);
  return for_each_piece(buffer.device, {0, host.payload()}, 0, [&](CopyQueue& queue, Range piece) {
    return transfer_rows(buffer, queue, direction, piece, host);
  });
}

}  // namespace gpuvm

// Moving bytes between host memory and a buffer, as fast as the device allows.
#pragma once

#include "device/device.h"
#include "device/host_layout.h"

namespace gpuvm {

// Set by GPUVM_STAT: copies and faults are timed.
inline constinit std::atomic<bool> timing_enabled = false;

uint64_t copying_ns_of_this_thread();

// One of the device's copy queues, for the life of this object; false if there is none to be had.
class BorrowedQueue {
 public:
  explicit BorrowedQueue(Device& device);
  BorrowedQueue(const BorrowedQueue&) = delete;
  ~BorrowedQueue();

  explicit operator bool() const { return queue_; }
  CopyQueue& operator*() const { return *queue_; }

 private:
  Device& device_;
  CopyQueue* queue_ = nullptr;
};

// None of them is borrowed.
void destroy_copy_queues(Device& device);

// False if some of the work failed.
[[nodiscard]] bool wait_for_all(const Fences& fences);

// Pages that a device reaches at PCIe's full rate, if a command names them by another address.
struct Pinned {
  // A driver makes smaller copies with the processor, to which that address is closed.
  static constexpr size_t least_upload = 64 * KiB, least_download = 64;

  Range pages;
  Address alias = 0;

  // The part of a copy that may use it.
  Range part_of(Range host, Direction direction) const {
    const Range part = host.clip(pages);
    return part.size() >= (direction == Direction::upload ? least_upload : least_download) ? part : Range{};
  }
  Range alias_of(Range part) const {
    return {alias + (part.begin - pages.begin), alias + (part.end - pages.begin)};
  }
};

// Returns when the bytes have landed, and counts them. The host memory is accessible, but for the part that
// uses the pin.
[[nodiscard]] bool transfer(Buffer& buffer, Direction direction, size_t offset, Range host, Pinned pinned);

// The same for rows that lie end to end at the start of a plain buffer. It counts nothing.
[[nodiscard]] bool transfer_packed(Buffer& buffer, Direction direction, const HostLayout& host, Pinned pinned);

}  // namespace gpuvm

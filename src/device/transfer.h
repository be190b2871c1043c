// Moving bytes between host memory and a buffer, as fast as the device allows.
#pragma once

#include "device/device.h"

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

// Returns when the bytes have landed, and counts them. The host memory is accessible, or `pinned` by this
// device.
[[nodiscard]] bool transfer(Buffer& buffer, Direction direction, size_t offset, Range host, bool pinned);

}  // namespace gpuvm

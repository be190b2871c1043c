// The ranges that threads have handed to Linux or a driver just now. Such pages must not lose access.
//
// A thread lists a range and then settles it; whoever protects pages announces it in the array and then reads
// the lists. With a fence on each side, at least one of them sees the other.
#pragma once

#include <array>
#include <atomic>

#include "os/access.h"
#include "os/range.h"

namespace gpuvm {

struct ThreadRanges {
  struct Slot {
    std::atomic<Address> begin, end;
    std::atomic<Access> access;
  };
  static constexpr unsigned capacity = 16;  // further ranges widen the last slot

  std::atomic<unsigned> size;
  std::atomic<pid_t> owner;
  std::array<Slot, capacity> slots;
  ThreadRanges* next;

  // The buffer of the last short call that began before the runtime was in use. Such a call does not come back
  // through its guard, as one more return after a system call would cost a tenth of the call.
  std::atomic<Address> lingering_begin, lingering_end;

  static ThreadRanges& mine() { return own_ ? *own_ : adopt(); }
  static ThreadRanges* mine_if_any() { return own_; }
  void widen_last(Range bytes);

  void linger(Range bytes) {
    lingering_begin.store(bytes.begin, std::memory_order_relaxed);
    lingering_end.store(bytes.end, std::memory_order_release);
  }

  // For the child of a fork: only the calling thread lives on, under a new id.
  static void keep_only_mine();

 private:
  static ThreadRanges& adopt();
  static inline constinit thread_local ThreadRanges* own_ = nullptr;
};

// The ranges of one call. A call that never returns leaves them in place, which only costs laziness.
class RangesInUse {
 public:
  RangesInUse() : thread_(ThreadRanges::mine()), size_before_(thread_.size.load(std::memory_order_relaxed)) {}
  RangesInUse(const RangesInUse&) = delete;
  ~RangesInUse() { thread_.size.store(size_before_, std::memory_order_release); }

  void add(Range bytes, Access access) {
    const unsigned size = thread_.size.load(std::memory_order_relaxed);
    if (size == ThreadRanges::capacity) return thread_.widen_last(bytes);
    // The slot is taken before it is filled, or a signal handler could fill it too.
    thread_.size.store(size + 1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    ThreadRanges::Slot& slot = thread_.slots[size];
    slot.begin.store(bytes.begin, std::memory_order_relaxed);
    slot.end.store(bytes.end, std::memory_order_relaxed);
    slot.access.store(access, std::memory_order_release);
  }

 private:
  ThreadRanges& thread_;
  unsigned size_before_;
};

// The hull of the ranges on these pages that need at least this access, as whole pages; empty if there is none.
Range part_in_use(Range pages, Access at_least);

}  // namespace gpuvm

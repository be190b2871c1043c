// The ranges that threads have handed to Linux or a driver just now. Such pages must not lose access.
//
// A thread lists a range and then settles it; whoever protects pages announces it in the array and then reads
// the lists. With a fence on each side, at least one of them sees the other.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <optional>

#include "os/access.h"
#include "os/range.h"

namespace gpuvm {

struct ThreadRanges {
  struct Slot {
    std::atomic<Address> begin, end;
    std::atomic<Access> access;
    Address holder;  // the RangesInUse, on its call's stack
  };
  static constexpr unsigned capacity = 16;  // further ranges widen the last slot

  std::atomic<unsigned> size;
  std::atomic<bool> taken;
  std::array<Slot, capacity> slots;
  ThreadRanges* next;

  // The buffer of the last short call that began before the runtime was in use. Such a call does not come back
  // through its guard, as one more return after a system call would cost a tenth of the call.
  std::atomic<Address> lingering_begin, lingering_end;

  static ThreadRanges* mine_if_any() { return own_.load(std::memory_order_relaxed); }
  static ThreadRanges& mine() {
    ThreadRanges* own = mine_if_any();
    return own ? *own : adopt();
  }
  void widen_last(Range bytes);

  // For calls that will not return: takes the last ranges off the list while their holders lie in these frames.
  void abandon(Range frames) {
    while (size != 0 && frames.contains(last_holder())) --size;
  }
  Address last_holder() const { return size == 0 ? 0 : slots[size - 1].holder; }

  void linger(Range bytes) {
    lingering_begin.store(bytes.begin, std::memory_order_relaxed);
    lingering_end.store(bytes.end, std::memory_order_release);
  }

  // For the child of a fork: only the calling thread lives on.
  static void keep_only_mine();

  // Its destructor gives a thread's record back, with no system call.
  static std::optional<pthread_key_t> exit_key();

 private:
  static ThreadRanges& adopt();
  static inline constinit thread_local std::atomic<ThreadRanges*> own_ = nullptr;
};

// The ranges of one call.
class RangesInUse {
 public:
  RangesInUse() : thread_(ThreadRanges::mine()), size_before_(thread_.size.load(std::memory_order_relaxed)) {}
  RangesInUse(const RangesInUse&) = delete;
  ~RangesInUse() { thread_.size.store(size_before_, std::memory_order_release); }

  void add(Range bytes, Access access) {
    const unsigned size = thread_.size.load(std::memory_order_relaxed);
    if (size == ThreadRanges::capacity) return thread_.widen_last(bytes);
    // The slot is taken before it is filled, or a signal handler could fill it too.
    ThreadRanges::Slot& slot = thread_.slots[size];
    thread_.size.store(size + 1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    slot.holder = address_of(this);
    slot.begin.store(bytes.begin, std::memory_order_relaxed);
    slot.end.store(bytes.end, std::memory_order_relaxed);
    slot.access.store(access, std::memory_order_release);
  }

  bool has_slots() const { return thread_.size.load(std::memory_order_relaxed) > size_before_; }

 private:
  ThreadRanges& thread_;
  unsigned size_before_;
};

// The hull of the ranges on these pages that need at least this access, as whole pages; empty if there is none.
Range part_in_use(Range pages, Access at_least);

}  // namespace gpuvm

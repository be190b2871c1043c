// Filling the Recording. Without one, which is unless a report or a trace was asked for, all of this is a test
// of one pointer.
#pragma once

#include <utility>

#include "os/hash.h"
#include "stats/recording.h"

namespace gpuvm {

inline constinit Recording* recording = nullptr;

// At start-up: uses the Recording that GPUVM_RECORDING names, if any.
void open_recording();

// While it lives, what this thread counts is charged to a site, and so is the time. Async-signal-safe.
class SiteScope {
 public:
  SiteScope(Work work, SiteId site) {
    if (recording) begin(work, site);
  }
  SiteScope(const SiteScope&) = delete;
  ~SiteScope() {
    if (work_ != Work::none) end();
  }

  static SiteId current_site() { return tally_.site; }

  // For the Counters, once it has seen that there is a recording.
  static void charge(Counter counter, uint64_t amount);
  static void charge(Bypass reason, uint64_t bytes);
  static void charge(Need need, uint64_t bytes);

  // Until the program has waited for a queue that it has given a kernel, any transfer may be waiting for that.
  static void note_kernel_in(const void* queue) {
    if (recording) busy_queues_ |= bit_of(queue);
  }
  static void note_end_of(const void* queue) {
    if (recording) busy_queues_ &= ~bit_of(queue);
  }
  static void note_end_of_all_queues() {
    if (recording) busy_queues_ = 0;
  }

 private:
  struct Tally {
    SiteId site;
    uint64_t requested, moved, nested_nanoseconds;
  };

  static uint64_t bit_of(const void* queue) {
    return uint64_t{1} << (os::mix(0, reinterpret_cast<uintptr_t>(queue)) >> 58);
  }

  void begin(Work work, SiteId site);
  void end() const;

  static inline constinit thread_local Tally tally_{};
  static inline constinit std::atomic<uint64_t> busy_queues_ = 0;
  Work work_ = Work::none;
  bool is_behind_kernels_;
  Tally outer_;
  uint64_t begin_;
};

// While it lives, this is why the thread fetches, and which of the program's lines is the cause.
class FetchFor {
 public:
  struct Cause {
    Need need;
    StackId place;
  };

  // Without a place, it is the call that the thread is in.
  explicit FetchFor(Need need, StackId place = 0) : outer_(std::exchange(cause_, {need, place})) {
    if (recording && !place) cause_.place = recording->sites[SiteScope::current_site()].stack;
  }
  FetchFor(const FetchFor&) = delete;
  ~FetchFor() { cause_ = outer_; }

  static Cause current() { return cause_; }

 private:
  static inline constinit thread_local Cause cause_{Need::other, 0};
  Cause outer_;
};

}  // namespace gpuvm

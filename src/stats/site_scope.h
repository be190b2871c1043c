// Filling the Recording. Without one, which is unless a report or a trace was asked for, all of this is a test
// of one pointer.
#pragma once

#include <utility>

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

  // The program has waited for its kernels, so the time of its next transfer is that transfer's own.
  static void note_kernels_over() {
    if (recording) kernels_may_run_.store(false, std::memory_order_relaxed);
  }

 private:
  struct Tally {
    SiteId site;
    uint64_t requested, moved;
  };

  void begin(Work work, SiteId site);
  void end() const;

  static inline constinit thread_local Tally tally_{};
  static inline constinit std::atomic<bool> kernels_may_run_ = false;
  Work work_ = Work::none;
  bool is_behind_kernels_;
  Tally outer_;
  uint64_t begin_;
};

// While it lives, this is why the thread fetches.
class FetchFor {
 public:
  explicit FetchFor(Need need) : outer_(std::exchange(need_, need)) {}
  FetchFor(const FetchFor&) = delete;
  ~FetchFor() { need_ = outer_; }

  static Need current() { return need_; }

 private:
  static inline constinit thread_local Need need_ = Need::other;
  Need outer_;
};

}  // namespace gpuvm

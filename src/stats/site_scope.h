// Filling the Recording. Without one, which is unless a report or a trace was asked for, all of this is a test
// of one pointer.
#pragma once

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

  // Holds for all that this thread fetches from now on.
  static void fetch_for(Need need) { need_ = need; }

  // For the Counters, once it has seen that there is a recording.
  static void charge(Counter counter, uint64_t amount);
  static void charge(Bypass reason, uint64_t bytes);

 private:
  struct Tally {
    SiteId site;
    uint64_t requested, moved;
  };

  void begin(Work work, SiteId site);
  void end() const;

  static inline constinit thread_local Tally tally_{};
  static inline constinit thread_local Need need_ = Need::other;
  Work work_ = Work::none;
  Tally outer_;
  uint64_t begin_;
};

}  // namespace gpuvm

// The threads that are accounted for: their raw system calls are trapped, or they run none of the program's
// code. Async-signal-safe.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace gpuvm::os {

class ThreadSet {
 public:
  void insert(pid_t thread) { word(thread) |= bit(thread); }
  void erase(pid_t thread) { word(thread) &= ~bit(thread); }
  bool contains(pid_t thread) { return word(thread) & bit(thread); }

 private:
  static constexpr size_t most_ids = 1 << 22;  // Linux's PID_MAX_LIMIT

  std::atomic<uint64_t>& word(pid_t thread) { return words_[thread % most_ids / 64]; }
  static uint64_t bit(pid_t thread) { return uint64_t{1} << thread % 64; }

  std::array<std::atomic<uint64_t>, most_ids / 64> words_{};  // pages that are never touched cost nothing
};

inline constinit ThreadSet known_threads;

}  // namespace gpuvm::os

// The few facts about this process and thread that every layer asks for. All of it is async-signal-safe.
#pragma once

#include <algorithm>

#include "os/lock.h"

namespace gpuvm {

// Set once the process has opened an OpenCL platform, or called CUDA or gpuvm_init. Until then nothing is
// tracked.
inline constinit std::atomic<bool> runtime_in_use = false;

// Whether the program's calls reach the guards. If not, a later handler can take SIGSEGV away unseen.
inline constinit std::atomic<bool> guards_are_live = true;

// In the child of a fork, the parent's devices are out of reach.
inline constinit std::atomic<bool> in_forked_child = false;

// The registry keeps these. Linked arrays may lie in any memory, however small the allocation.
inline constinit std::atomic<size_t> array_count = 0, linked_array_count = 0;
inline bool any_arrays() { return array_count.load(std::memory_order_relaxed) != 0; }

// How far the process has stepped down. Each level allows less than the one before.
enum class Level : uint8_t {
  lazy,
  pinned,     // no page that the program has loses access or moves, but the pool's blocks are pinned
  staged,     // no array is tracked, and there is no pool; large copies go through gpuvm's staging
  untouched,  // the driver makes every copy
};
inline constinit std::atomic<Level> level = Level::lazy;

// No page is protected or pinned while there are any. The start of the runtime lifts the first.
inline constinit std::atomic<unsigned> protection_bars = 1;

// Times when the program's system calls went unseen, and how many of them gpuvm has caught up on since.
inline constinit std::atomic<uint64_t> unseen_spells = 0, spells_caught_up = 0;

inline Level level_for_now() {
  return spells_caught_up == unseen_spells ? level.load() : std::max(level.load(), Level::staged);
}

inline bool is_barred_from(Level needed) { return protection_bars || level_for_now() > needed; }

// For gpuvm_init and the hooking of drivers.
inline constinit os::Mutex setup_mutex(os::Rank::setup);

// While one lives, what this thread allocates, maps or starts is the driver's, and not the program's. The
// program's handlers wait.
class DriverScope {
 public:
  explicit DriverScope(bool in_driver = true) : before_(active()) { enter(in_driver); }
  DriverScope(const DriverScope&) = delete;
  ~DriverScope() { enter(before_); }

  static bool active() { return os::busy.in_driver; }

 private:
  static void enter(bool in_driver) {
    os::set_busy(os::busy.in_driver, in_driver);
    os::catch_up_on_signals();
  }

  bool before_;
};

}  // namespace gpuvm

// SIGSEGV must stay deliverable, yet a program that blocks it must find it blocked. So the guards block a
// stand-in in its place: SIGSTKFLT, which Linux never raises. As the fact lies in Linux's own mask, it
// follows threads, handlers, siglongjmp and contexts with no further help.
#pragma once

#include <atomic>
#include <bit>

#include "os/signals.h"

namespace gpuvm::segv_mask {

inline constexpr os::SignalSet segv_bit = os::signal_bit(SIGSEGV);
using os::stand_in_bit;

// Set while the guards are live, until the program wants the stand-in for itself.
inline constinit std::atomic<bool> in_use = false;

// Whether a SIGSEGV that was sent while it was blocked has ever been left pending as the stand-in.
inline constinit std::atomic<bool> has_postponed = false;

// Until the stand-in has been put in a mask, all masks are what the program believes.
inline constinit std::atomic<bool> has_stood_in = false;

inline os::SignalSet& bits_of(sigset_t& set) { return set.__val[0]; }

// Such a set comes from sigfillset, and holds SIGSTKFLT without meaning it.
constexpr bool is_wholesale(os::SignalSet set) { return std::popcount(static_cast<uint32_t>(set)) > 20; }

// For a set that may already be in Linux's form, such as a saved context's.
inline os::SignalSet without_segv(os::SignalSet set) {
  if (!in_use || !(set & segv_bit)) return set;
  if (!has_stood_in) has_stood_in = true;
  return (set & ~segv_bit) | stand_in_bit;
}

inline os::SignalSet for_linux(os::SignalSet set) { return in_use ? without_segv(set & ~stand_in_bit) : set; }

inline os::SignalSet for_program(os::SignalSet set) {
  if (!in_use) return set;
  const os::SignalSet others = set & ~stand_in_bit;
  return others | (set & stand_in_bit ? segv_bit : 0) | (is_wholesale(others) ? stand_in_bit : 0);
}

// Unblocks SIGSEGV in this thread, and blocks the stand-in for it, if that was done where no guard could see.
inline void repair() {
  const os::SignalSet mask = os::change_mask(SIG_BLOCK, 0);
  if (mask & segv_bit) os::change_mask(SIG_SETMASK, without_segv(mask));
}

}  // namespace gpuvm::segv_mask

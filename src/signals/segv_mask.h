// SIGSEGV must stay deliverable, yet a program that blocks it must find it blocked. So the guards block a
// stand-in in its place: SIGSTKFLT, which Linux never raises. As the fact lies in Linux's own mask, it
// follows threads, handlers, siglongjmp and contexts with no further help. SIGSYS has a stand-in too, in a
// thread whose system calls are trapped.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "os/signals.h"

namespace gpuvm::segv_mask {

inline constexpr os::SignalSet segv_bit = os::signal_bit(SIGSEGV);

// Set while the guards are live, until the program wants the stand-in for itself.
inline constinit std::atomic<bool> spares_segv = false;

struct StandIn {
  const int signal, number;
  const os::SignalSet sample;  // a set with most of these comes from sigfillset
  const char* const conflict;

  // Whether the signal, sent while it was blocked, has ever been left pending as the stand-in.
  std::atomic<bool> has_postponed = false;

  bool in_use() const { return signal == SIGSYS ? os::spares_sigsys : spares_segv.load(); }
  os::SignalSet real_bit() const { return os::signal_bit(signal); }
  os::SignalSet bit() const { return os::signal_bit(number); }

  // Such a set holds the stand-in without meaning it.
  bool is_wholesale(os::SignalSet set) const {
    return 8 * std::popcount(set & sample) > 5 * std::popcount(sample);
  }
  bool is_meant_by(os::SignalSet set) const {
    return (set & (real_bit() | bit())) == bit() && !is_wholesale(set);
  }

  // For a set that may already be in Linux's form, such as a saved context's.
  os::SignalSet deliverable(os::SignalSet set) const {
    return set & real_bit() ? (set & ~real_bit()) | bit() : set;
  }
  os::SignalSet for_program(os::SignalSet set) const {
    const os::SignalSet others = set & ~bit();
    return others | (set & bit() ? real_bit() : 0) | (is_wholesale(others) ? bit() : 0);
  }
};

inline constinit std::array<StandIn, 2> stand_ins{{
    {SIGSEGV, os::segv_stand_in, UINT32_MAX, "the program uses SIGSTKFLT"},
    {SIGSYS, os::sys_stand_in, UINT64_MAX, "the program uses SIGRTMIN+19"},
}};

constexpr bool may_have_stand_in(int signal) { return signal == SIGSEGV || signal == SIGSYS; }
inline StandIn& stand_in_for(int signal) { return stand_ins[signal == SIGSYS]; }

// Until a stand-in has been put in a mask, all masks are what the program believes.
inline constinit std::atomic<bool> has_stood_in = false;

inline os::SignalSet& bits_of(sigset_t& set) { return set.__val[0]; }

// These apply each stand-in that is in use.

inline os::SignalSet deliverable(os::SignalSet set) {
  for (const StandIn& stand_in : stand_ins) {
    if (!stand_in.in_use() || !(set & stand_in.real_bit())) continue;
    if (!has_stood_in) has_stood_in = true;
    set = stand_in.deliverable(set);
  }
  return set;
}

inline os::SignalSet for_linux(os::SignalSet set) {
  for (const StandIn& stand_in : stand_ins)
    if (stand_in.in_use()) set &= ~stand_in.bit();
  return deliverable(set);
}

inline os::SignalSet for_program(os::SignalSet set) {
  for (const StandIn& stand_in : stand_ins)
    if (stand_in.in_use()) set = stand_in.for_program(set);
  return set;
}

// Blocks the stand-ins instead, if this thread has blocked their signals where no guard could see.
inline void repair() {
  const os::SignalSet mask = os::change_mask(SIG_BLOCK, 0), wanted = deliverable(mask);
  if (wanted != mask) os::change_mask(SIG_SETMASK, wanted);
}

// This thread blocks SIGSYS itself from now on. It is not armed.
inline void end_sparing_sigsys() {
  if (std::exchange(os::spares_sigsys, false))
    os::change_mask(SIG_SETMASK, stand_in_for(SIGSYS).for_program(os::change_mask(SIG_BLOCK, 0)));
}

}  // namespace gpuvm::segv_mask

// A handler that interrupts malloc and touches a deferred array would wait for a driver that waits for malloc's
// lock. Blocking signals around each call would cost twenty times the call, so a signal that does arrive there
// is put off until the allocator has returned.
#pragma once

#include <ucontext.h>

#include <atomic>

#include "os/signals.h"

namespace gpuvm {

// Marks the thread. No count, so that the next call patches what a jump out of the allocator left behind.
class InAllocator {
 public:
  using Handler = void (*)(int, siginfo_t*, void*);

  InAllocator() { mark(true); }
  InAllocator(const InAllocator&) = delete;
  ~InAllocator() {
    mark(false);
    if (put_off_.load(std::memory_order_relaxed)) let_signals_in();
  }

  // The thread is not out until it has unblocked those signals, which a handler could not do for it.
  static bool active() { return marked_ || put_off_; }

  // For a signal that finds the thread active: puts it off, or else runs the handler.
  static void deliver(Handler handler, int signal, siginfo_t* info, ucontext_t& context);

  // The SIGSEGV handler calls this. True if the signal was only a reminder of those that are put off.
  static bool take_reminder(const siginfo_t& info, ucontext_t& context);

 private:
  static void mark(bool inside) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    marked_.store(inside, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  static bool put_off(int signal, const siginfo_t* info, ucontext_t& context);
  static bool admit_if_waiting(ucontext_t& context);
  [[gnu::cold]] static void let_signals_in();

  static inline constinit thread_local std::atomic<bool> marked_ = false;
  static inline constinit thread_local std::atomic<os::SignalSet> put_off_ = 0;
};

}  // namespace gpuvm

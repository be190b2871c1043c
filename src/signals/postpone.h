// Postponing the program's signals while a thread is busy (os::Busy) in gpuvm, the driver or the allocator.
//
// The signals are not blocked, so Linux chooses a thread and takes a default action as it would without gpuvm.
// The relay in front of each handler keeps a signal that finds its thread busy, and the thread sends it to
// itself again afterwards. Meanwhile a timer looks in on the thread, which may have begun a long wait.
#pragma once

#include <ucontext.h>

#include "os/semaphore.h"
#include "os/signals.h"
#include "signals/own_stack.h"

namespace gpuvm {

using os::collector_signals;

// The handlers that only blocking keeps out of the driver.
os::SignalSet unrelayed_signals();

// Keeps the signals pending while it lives. Costs nothing if there are none.
class SignalsBlocked {
 public:
  explicit SignalsBlocked(os::SignalSet signals)
      : blocked_(signals ? signals & ~os::change_mask(SIG_BLOCK, signals) : 0) {
    own_stack::provide();
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() {
    if (blocked_) os::change_mask(SIG_UNBLOCK, blocked_);
  }

 private:
  os::SignalSet blocked_;
};

// Marks the thread. No count, so that the next call repairs what a jump out of the allocator left behind.
template <bool os::Busy::*mark>
class AllocatorScope {
 public:
  AllocatorScope() {
    own_stack::provide();
    os::set_busy(os::busy.*mark, true);
  }
  AllocatorScope(const AllocatorScope&) = delete;
  ~AllocatorScope() {
    os::set_busy(os::busy.*mark, false);
    os::catch_up_on_signals();
  }

  static bool active() { return os::busy.*mark; }
};
using InAllocator = AllocatorScope<&os::Busy::in_allocator>;
using InFrontAllocator = AllocatorScope<&os::Busy::in_front_allocator>;

namespace postpone {

// Whether a signal that arrives here may have to be put off.
bool is_needed(int signal, const ucontext_t& context);

// Called by a handler, with every signal blocked. False if the program's handler is to run now, with the record
// as it is left.
[[nodiscard]] bool put_off(siginfo_t& record, const os::Action& action, ucontext_t& context);

// The SIGSEGV handler calls this. True if the signal was only a reminder of those that are put off.
bool take_reminder(const siginfo_t& info, ucontext_t& context);

// With every signal blocked. Each that was put off then meets its relay again.
void send_again();

// A handler of the program's is in none of what it has interrupted, and may never come back to it.
os::Busy before_handler();
void after_handler(os::Busy interrupted);

// While one lives, a signal that is put off posts the semaphore. The waiter holds one HandlersPostponed.
class Waking {
 public:
  explicit Waking(os::Semaphore& semaphore);
  Waking(const Waking&) = delete;
  ~Waking();

  // Whether a handler waits for nothing but the end of that HandlersPostponed.
  static bool handler_is_due();
};

}  // namespace postpone
}  // namespace gpuvm

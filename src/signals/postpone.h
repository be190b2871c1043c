// Postponing the program's signals. A handler that touches a deferred array waits for a fetch, and the fetch
// may need a lock of the driver's or of the allocator's. So no handler may interrupt the holder of such a lock,
// nor may a garbage collector's signal stop it.
//
// - In a call to the driver, the signals are blocked: SignalsPostponed.
// - In the allocator, blocking would cost twenty times the call. So a relay in front of each handler puts off a
//   signal that does arrive there: InAllocator.
// - Where no guard sees the allocator, only the interrupted address tells, and all of libc counts as it. There
//   the relay has a timer send a collector's signal again.
//
// gpuvm's own locks use os::SignalsBlocked.
#pragma once

#include <atomic>

#include "os/signals.h"

namespace gpuvm {

// Signals by which a program gets routine work done, such as a timer's. Those that end the process are left
// alone, so that they always can.
inline constexpr os::SignalSet routine_signals = [] {
  os::SignalSet set = os::real_time_signals;
  for (const int signal : {SIGALRM, SIGVTALRM, SIGUSR1, SIGUSR2, SIGCHLD, SIGIO, SIGURG, SIGWINCH})
    set |= os::signal_bit(signal);
  return set;
}();

// Those among them for which the program has ever had a handler.
os::SignalSet handled_routine_signals();

// After the program may have set this signal's action. Async-signal-safe.
void note_action(int signal);

// Set once the program has asked for them to be blocked.
inline constinit std::atomic<os::SignalSet> collector_signals = 0;

// Keeps the signals pending while it lives. Costs nothing if there are none.
class SignalsPostponed {
 public:
  explicit SignalsPostponed(os::SignalSet signals)
      : blocked_(signals ? signals & ~os::change_mask(SIG_BLOCK, signals) : 0) {}
  SignalsPostponed(const SignalsPostponed&) = delete;
  ~SignalsPostponed() {
    if (blocked_) os::change_mask(SIG_UNBLOCK, blocked_);
  }

 private:
  os::SignalSet blocked_;
};

// What Linux gets for a handler of the program's, and what the program sees of that.
void* relay_for(int signal, void* handler);
void* handler_behind(void* relay);

// Where the guards are not live: puts relays in front of the collector's present handlers. Asks the loader.
void keep_collector_out_of_libc();

// Marks the thread. No count, so that the next call repairs what a jump out of the allocator left behind.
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

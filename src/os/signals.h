// Signal masks and actions as Linux has them, unseen by the guards.
#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>

#include "os/syscall.h"

namespace gpuvm::os {

using SignalSet = uint64_t;

constexpr SignalSet signal_bit(int signal) { return SignalSet{1} << (signal - 1); }

// Those that are the program's to use, from SIGRTMIN on.
inline constexpr SignalSet real_time_signals = ~(signal_bit(34) - 1);

// Blocked in the place of SIGSEGV when the program asks to block that.
inline constexpr int segv_stand_in = SIGSTKFLT;
inline constexpr SignalSet stand_in_bit = signal_bit(segv_stand_in);

// libc changes the user of every thread by this signal, holding a lock that starting a thread needs.
inline constexpr int libc_signal = 33;

// Returns the mask as it was.
inline SignalSet change_mask(int how, SignalSet signals) {
  SignalSet before = 0;
  sys(SYS_rt_sigprocmask, how, &signals, &before, sizeof signals);
  return before;
}

// Linux's struct sigaction.
struct Action {
  void (*handler)(int) = SIG_DFL;
  unsigned long flags = 0;
  void (*restorer)() = nullptr;
  SignalSet mask = 0;

  bool is_function() const { return handler != SIG_DFL && handler != SIG_IGN; }
};

// Returns the action as it was.
inline Action change_action(int signal, const Action* wanted = nullptr) {
  Action before;
  sys(SYS_rt_sigaction, signal, wanted, &before, sizeof before.mask);
  return before;
}

// Only a thread that names itself may send any record. Returns 0, or minus the error number.
inline long signal_this_thread(const siginfo_t& record) {
  return sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), record.si_signo, &record);
}

// Keeps the program's handlers off this thread. A handler may touch a protected page, and would then wait for
// a worker that needs the lock which the interrupted code holds. Nests at no cost.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    if (depth_ == 0) before_ = change_mask(SIG_BLOCK, ~(deliverable | let_through));
    ++depth_;
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() {
    if (--depth_ == 0) change_mask(SIG_SETMASK, before_);
  }

  static bool active() { return depth_ != 0; }

  // SIGSEGV also stops threads for publishing.
  static constexpr SignalSet deliverable = signal_bit(SIGSEGV) | stand_in_bit | signal_bit(libc_signal);

  // Signals whose handlers, the program has promised, wait for nothing that needs gpuvm.
  static inline constinit std::atomic<SignalSet> let_through = 0;

 private:
  static inline constinit thread_local unsigned depth_ = 0;
  SignalSet before_ = 0;
};

}  // namespace gpuvm::os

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

// Likewise for SIGSYS, in a thread that has been armed: a trap with that blocked would be fatal.
inline constexpr int sys_stand_in = 53;
inline constinit thread_local bool spares_sigsys = false;

// libc changes the user of every thread by this signal, holding a lock that starting a thread needs.
inline constexpr int libc_signal = 33;

// Returns the mask as it was.
inline SignalSet change_true_mask(int how, SignalSet signals) {
  SignalSet before = 0;
  sys(SYS_rt_sigprocmask, how, &signals, &before, sizeof signals);
  return before;
}

// The same for gpuvm's own use, which may trap: reading the clock does on some machines.
inline SignalSet change_mask(int how, SignalSet signals) {
  if (how != SIG_UNBLOCK && signals & signal_bit(SIGSYS) && spares_sigsys)
    signals = (signals & ~signal_bit(SIGSYS)) | signal_bit(sys_stand_in);
  return change_true_mask(how, signals);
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

// Leaves the signal pending for whichever thread takes it. Any record will do if the caller names itself.
inline void signal_this_process(const siginfo_t& record) {
  sys(SYS_rt_sigqueueinfo, sys(SYS_gettid), record.si_signo, &record);
}

// What a thread is in the middle of that no handler of the program's should interrupt: a handler may touch a
// protected page, and would then wait for a worker that needs the interrupted code's lock. See
// signals/postpone.h.
struct Busy {
  unsigned locks = 0;  // gpuvm's own
  uint32_t ranks = 0;  // of those, if checks are enabled
  bool in_driver = false;
  bool in_allocator = false;
  bool in_front_allocator = false;  // one before the guards, which it may call
  bool waiting = false;             // see LongWait

  bool allocates() const { return in_allocator || in_front_allocator; }
};
inline constinit thread_local Busy busy;

// Set while the thread has signals put off. It lets them in unless the thread is still busy.
inline constinit thread_local std::atomic<void (*)()> let_signals_in = nullptr;

template <class Field>
void set_busy(Field& field, Field value) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  field = value;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

inline void catch_up_on_signals() {
  if (const auto let_in = let_signals_in.load(std::memory_order_relaxed)) [[unlikely]]
    let_in();
}

// On a driver's thread, the signals that gpuvm has blocked there.
inline constinit thread_local SignalSet kept_from_driver = 0;

// Those with which a garbage collector stops threads, once the program has asked for them to be blocked.
inline constinit std::atomic<SignalSet> collector_signals = 0;

// Keeps the program's handlers off this thread. Linux's mask changes only for a handler with no relay, as a
// blocked signal would go to another thread, or fail to kill the process. Nests.
class HandlersPostponed {
 public:
  HandlersPostponed() {
    const SignalSet wanted = busy.locks ? 0 : (unrelayed | collector_signals) & ~(deliverable | let_through);
    if (wanted) blocked_ = wanted & ~change_mask(SIG_BLOCK, wanted);
    set_busy(busy.locks, busy.locks + 1);
  }
  HandlersPostponed(const HandlersPostponed&) = delete;
  ~HandlersPostponed() {
    set_busy(busy.locks, busy.locks - 1);
    if (blocked_) change_mask(SIG_UNBLOCK, blocked_);
    catch_up_on_signals();
  }

  static bool active() { return busy.locks != 0; }

  // SIGSEGV also stops threads for publishing.
  static constexpr SignalSet deliverable = signal_bit(SIGSEGV) | stand_in_bit | signal_bit(libc_signal);

  // Signals whose handlers, the program has promised, wait for nothing that needs gpuvm.
  static inline constinit std::atomic<SignalSet> let_through = 0;

  // Signals that may have a handler with no relay in front: all, unless the guards are live.
  static inline constinit std::atomic<SignalSet> unrelayed = ~SignalSet{0};

 private:
  SignalSet blocked_ = 0;
};

// Marks a wait that may be behind a kernel which never ends, so that a watchdog's handler gets its turn.
class LongWait {
 public:
  LongWait() { set_busy(busy.waiting, true); }
  LongWait(const LongWait&) = delete;
  ~LongWait() { set_busy(busy.waiting, before_); }

 private:
  bool before_ = busy.waiting;
};

}  // namespace gpuvm::os

#include "os/fault_escape.h"

#include "os/signals.h"

namespace gpuvm::os {
namespace {

constinit thread_local void** way_out = nullptr;

// The compiler's own jump, which neither the guards nor a sanitizer wrap.
[[noreturn, gnu::no_sanitize("address", "thread")]] void take_way_out() { __builtin_longjmp(way_out, 1); }

[[gnu::noinline]] void try_work(void (*work)(void*), void* argument) {
  void* place[5];
  if (__builtin_setjmp(place) == 0) {
    way_out = place;
    change_mask(SIG_UNBLOCK, signal_bit(SIGSEGV));
    work(argument);
  }
  way_out = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

void escape_faults_of(void (*work)(void*), void* argument) {
  const SignalSet before = change_mask(SIG_BLOCK, ~(signal_bit(SIGSYS) | signal_bit(libc_signal)));
  try_work(work, argument);
  change_mask(SIG_SETMASK, before);
}

bool escape_if_asked(const siginfo_t& info, ucontext_t& context) {
  if (!way_out) return false;
  context.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(take_way_out);
  // One that was sent stays pending until the caller's mask is back.
  context.uc_sigmask.__val[0] |= signal_bit(SIGSEGV);
  if (info.si_code <= 0) signal_this_thread(info);
  return true;
}

}  // namespace gpuvm::os

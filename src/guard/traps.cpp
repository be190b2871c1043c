#include "guard/traps.h"

#include <linux/audit.h>
#include <linux/sched.h>

#include <asm/prctl.h>

#include <cerrno>

#include "guard/buffers.h"
#include "guard/forks.h"
#include "guard/shortcuts.h"
#include "guard/symbols.h"
#include "memory/lifecycle.h"
#include "memory/step_down.h"
#include "os/protection_keys.h"
#include "signals/forwarding.h"
#include "signals/own_stack.h"
#include "signals/postpone.h"
#include "signals/program_segv.h"
#include "signals/relay.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

struct Trap {
  siginfo_t& info;
  ucontext_t& context;
  const bool has_own_stack = own_stack::has_frame(context);
  bool restarts = false;
  bool is_made = false;  // here, so the thread's mask is the one to go on with
};

// Only a guard's forwarding reads it, so a handler that jumps out of a trap leaves no harm.
constinit thread_local Trap* innermost = nullptr;

// Their guards drop bytes, which no handler must miss. None of them waits for a signal.
bool cannot_be_put_off(Word number) {
  return number == SYS_mmap || number == SYS_munmap || number == SYS_madvise;
}

// Stands where the guards expect libc's syscall().
Word make_call(Word number, Word a, Word b, Word c, Word d, Word e, Word f) {
  Trap& trap = *innermost;
  long result = forwarding::restart;  // if the guard has ended dispatch, the program makes the call itself
  if (cannot_be_put_off(number) || (trapping::is_on() && !trap.has_own_stack))
    result = os::sys(static_cast<long>(number), a, b, c, d, e, f);
  else if (trapping::is_on())
    result = forwarding::call({number, a, b, c, d, e, f}, trap.info);
  innermost = &trap;
  trap.restarts = result == forwarding::restart;
  constexpr long lowest_error = -4095;
  if (result >= 0 || result < lowest_error) return result;
  errno = static_cast<int>(-result);
  return failure;
}

// Whether the call changes what the end of a handler would change back, or returns on another stack.
bool needs_programs_context(const Call& call) {
  switch (call.number) {
    case SYS_vfork:
    case SYS_pkey_alloc: return true;
    case SYS_arch_prctl: return as_int(call.a) == ARCH_SET_FS;
    case SYS_clone: return call.a & (CLONE_VM | CLONE_SETTLS) || call.b;
    case SYS_clone3: {
      const auto* arguments = Buffers(call).peek<const clone_args>(call.a);
      return !arguments || arguments->flags & (CLONE_VM | CLONE_SETTLS) || arguments->stack;
    }
    default: return false;
  }
}

// The thread makes the call unarmed, with nothing protected. It is called back at the next transfer.
void step_aside(const Call& call, ucontext_t& context) {
  const UnseenCalls unseen;
  if (call.number == SYS_arch_prctl)
    step_down(Level::staged, "the program moves its threads' own variables", "Let it use libc's threads.");
  if (call.number == SYS_clone) note_shared_memory(call.a);
  if (const auto* flags = call.number == SYS_clone3 ? Buffers(call).peek<const Word>(call.a) : nullptr)
    note_shared_memory(*flags);
  os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  trapping::disarm();
  os::SignalSet& mask = segv_mask::bits_of(context.uc_sigmask);
  mask = segv_mask::for_program(mask);
  os::spares_sigsys = false;
  own_stack::give_back(&context);
}

void serve(Trap& trap) {
  greg_t* const registers = trap.context.uc_mcontext.gregs;
  const auto word = [&](int which) { return static_cast<Word>(registers[which]); };
  Call call{reinterpret_cast<Function>(reinterpret_cast<void*>(make_call)),
            trap.info.si_syscall,
            word(REG_RDI),
            word(REG_RSI),
            word(REG_RDX),
            word(REG_R10),
            word(REG_R8),
            word(REG_R9),
            word(REG_RSP)};
  if (trap.info.si_arch != AUDIT_ARCH_X86_64 || call.number == no_number || needs_programs_context(call)) {
    trap.restarts = true;
    return step_aside(call, trap.context);
  }
  note_trap(word(REG_RIP) - os::syscall_bytes, call.number, call.b, word(REG_RSP));
  os::restore_key_rights(trap.context);
  // What the loader maps is known in other ways, and it holds locks that a fetch may need.
  const Guard guard = trapping::is_in_loader(word(REG_RIP)) ? nullptr : guard_of(call.number);
  const Word result = guard ? guard(call) : call.forward();
  if (!trap.restarts) registers[REG_RAX] = result == failure ? -errno : static_cast<greg_t>(result);
  if (call.number == SYS_sigaltstack) os::sys(SYS_sigaltstack, nullptr, &trap.context.uc_stack);
  trap.is_made = true;
}

}  // namespace

// It runs with the program's own mask, so that the call and its guard see that.
void on_trap(int, siginfo_t* info, void* opaque) {
  auto& context = *static_cast<ucontext_t*>(opaque);
  greg_t* const registers = context.uc_mcontext.gregs;
  const bool is_trap = trapping::is_trap(*info);
  Trap trap{*info, context};
  if (is_trap && info->si_syscall == SYS_rt_sigreturn && info->si_arch == AUDIT_ARCH_X86_64) {
    registers[REG_RIP] = static_cast<greg_t>(os::gpuvm_gate);  // it needs no return address
  } else if (is_trap && !on_driver_thread && !os::HandlersPostponed::active() && own_stack::provide(context)) {
    trap.restarts = true;  // on that stack
  } else if (is_trap) {
    const int program_errno = errno;
    Trap* const outer = std::exchange(innermost, &trap);
    serve(trap);
    innermost = outer;
    errno = program_errno;
  }
  if (trap.restarts) registers[REG_RIP] -= os::syscall_bytes;
  const os::SignalSet mask = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  if (trap.is_made) segv_mask::bits_of(context.uc_sigmask) = mask;
  if (trap.has_own_stack) {
    postpone::send_again();
    if (const auto interruption = forwarding::finish())
      return relay_interruption(*interruption, info, &context);
  }
  if (!is_trap) program_segv::deliver(info, opaque);
}

}  // namespace gpuvm::guard

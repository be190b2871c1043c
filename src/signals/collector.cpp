#include "signals/collector.h"

#include <gnu/libc-version.h>
#include <link.h>

#include <bit>
#include <cerrno>
#include <span>

#include "os/range.h"
#include "os/slots.h"
#include "signals/timer.h"

namespace gpuvm {
namespace {

using os::collector_signals;
using Handler = void (*)(int, siginfo_t*, void*);

// What a timer brings back with the signal.
struct Delay {
  static constexpr uint32_t own_mark = 0x6770'766d;
  uint32_t mark, number;
};

constinit std::atomic<Address> libc_begin = 0, libc_end = 0;

int find_libc(dl_phdr_info* object, size_t, void*) {
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const Address begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD ||
        reinterpret_cast<Address>(&gnu_get_libc_version) - begin >= segment.p_memsz)
      continue;
    libc_begin = begin;
    libc_end = begin + segment.p_memsz;
    return 1;
  }
  return 0;
}

// A thread that sleeps, or that raises or unblocks the signal, is not at work in the allocator. A system call
// leaves the end of its instruction in rcx, and Linux steps back over it to restart it.
bool may_be_allocating(int signal, const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const auto at = static_cast<Address>(registers[REG_RIP]);
  if (at < libc_begin || at >= libc_end) return false;
  if (registers[REG_RCX] == registers[REG_RIP] + 2)
    return registers[REG_RAX] == SYS_clone;  // fork has all locks
  if (registers[REG_RCX] != registers[REG_RIP]) return true;
  const bool was_raised = registers[REG_RSI] == os::thread_id() && registers[REG_RDX] == signal;
  const bool was_unblocked = (registers[REG_RDI] == SIG_UNBLOCK || registers[REG_RDI] == SIG_SETMASK) &&
                             registers[REG_R10] == sizeof(os::SignalSet);
  return registers[REG_RAX] != -EINTR && !was_raised && !was_unblocked;
}

// Returns how often the signal has been delayed, and makes its record again what pthread_kill gave.
uint32_t undo_delay(siginfo_t& info) {
  const auto delay = std::bit_cast<Delay>(info.si_value);
  if (info.si_code != SI_TIMER || delay.mark != Delay::own_mark) return 0;
  os::sys(SYS_timer_delete, info.si_timerid);
  info.si_code = SI_TKILL;
  info.si_pid = static_cast<pid_t>(os::sys(SYS_getpid));
  info.si_uid = static_cast<uid_t>(os::sys(SYS_getuid));
  info.si_value = {};
  return delay.number;
}

// By a timer, since the interrupted code might keep a mask that had the signal blocked. For about 75 ms in all,
// since a thread may stay in libc for ever, copying or spinning.
[[gnu::noinline]] bool delay_collector(Handler relay, int signal, siginfo_t* info, const ucontext_t& context) {
  constexpr uint32_t most_delays = 1000;
  constexpr long first_delay_ns = 25'000, delay_growth_ns = 100;
  // A later handler may chain to the relay, and `signal` may put it back with no record to come.
  const os::Action action = os::change_action(signal);
  if (reinterpret_cast<void*>(action.handler) != reinterpret_cast<void*>(relay) || !(action.flags & SA_SIGINFO))
    return false;
  const uint32_t number = undo_delay(*info) + 1;
  return info->si_code == SI_TKILL && info->si_pid == os::sys(SYS_getpid) && number <= most_delays &&
         (collector_signals & os::signal_bit(signal)) && may_be_allocating(signal, context) &&
         start_timer(signal, std::bit_cast<sigval>(Delay{Delay::own_mark, number}),
                     {{}, {0, first_delay_ns + number * delay_growth_ns}}) != no_timer;
}

template <size_t slot>
struct Relay {
  static void call(int signal, siginfo_t* info, void* context);
};
using Relays = os::Slots<Relay, 64>;

// Ends in a jump, so that a handler finds its stack as it would have.
template <size_t slot>
void Relay<slot>::call(int signal, siginfo_t* info, void* context) {
  // Another library may have the relay, and call it with the number alone.
  if (context == __builtin_dwarf_cfa() &&
      delay_collector(call, signal, info, *static_cast<ucontext_t*>(context)))
    return;
  reinterpret_cast<Handler>(Relays::targets[slot].load())(signal, info, context);
}

}  // namespace

void keep_collector_out_of_libc() {
  dl_iterate_phdr(find_libc, nullptr);
  for (os::SignalSet signals = collector_signals & ~os::HandlersPostponed::deliverable; signals;
       signals &= signals - 1) {
    const int signal = std::countr_zero(signals) + 1;
    os::Action action = os::change_action(signal);
    if (!action.is_function() || (action.flags & SA_RESETHAND)) continue;
    void* const relay = Relays::wrap(Relays::unwrap(reinterpret_cast<void*>(action.handler)));
    if (!relay) continue;
    action.handler = reinterpret_cast<void (*)(int)>(relay);
    action.flags |= SA_SIGINFO;
    os::change_action(signal, &action);
  }
}

}  // namespace gpuvm

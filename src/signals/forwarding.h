// A trapped system call is made on gpuvm's own stack, where no handler of the program's may run. So a signal
// only ends the call. Its handler runs once the trap is over, and finds the program where it would have: before
// the instruction, or after it with EINTR.
#pragma once

#include <ucontext.h>

#include <array>
#include <csignal>
#include <optional>

#include "os/range.h"
#include "os/signals.h"

namespace gpuvm::forwarding {

// The result of a call that has done nothing, and is to be made again. Linux's ERESTARTSYS.
inline constexpr long restart = -512;

// Takes the number and the arguments, and returns what Linux does. A signal that ends it leaves its record.
long call(const std::array<Address, 7>& words, siginfo_t& record);

// Whether a signal has come in the middle of that, and so is no crash of the interrupted code.
bool is_under_way();

// For a signal that is put off: a call that has not begun, or that Linux would restart, gives `restart`.
void cut_short(ucontext_t& context);

// A signal that made the call fail with EINTR cannot be sent again, since the call may have unblocked it.
struct Interruption {
  using Handler = void (*)(int, siginfo_t*, void*);
  int signal;
  Handler handler, relay;
  os::SignalSet mask;  // for the handler
};

// For a relay: whether its signal was such a one, and is kept.
[[nodiscard]] bool keep_interruption(Interruption arrived, const siginfo_t& record, const ucontext_t& context);

// At the end of the trap, with signals blocked.
std::optional<Interruption> finish();

}  // namespace gpuvm::forwarding

// The program's own view of SIGSEGV: its handler and its mask, while gpuvm's handler stays first in line.
#pragma once

#include <csignal>

#include "os/signals.h"

namespace gpuvm::program_segv {

using Handler = void (*)(int, siginfo_t*, void*);

// Puts `ours` in Linux, with SA_SIGINFO, SA_RESTART and the program's signals blocked, and remembers what
// was there as the program's. May be called again to win the place back where the guards are not live.
void stand_in_front(Handler ours);

// Called by gpuvm's handler for a signal that is not its own: runs the program's handler as Linux would
// have, or arranges the death that the process would have died.
void deliver(siginfo_t* info, void* context);

// The rest is for the guards, and is async-signal-safe once prepare() has run.
void prepare();

using os::Action;
Action to_action(const struct sigaction& action);
struct sigaction to_sigaction(const Action& action);

// Until then, the program's actions belong in Linux.
bool is_in_front();

// Stands in front, with no handler of gpuvm's if there is none yet: only deliver() can make SIGSEGV behave as
// blocked.
void stay_in_front();

// While in front: returns the program's action, and replaces it unless `wanted` is null.
Action exchange(const Action* wanted);

// Gives Linux the program's own action. No page may be protected, or be so later.
void withdraw();

void after_fork_in_child();

}  // namespace gpuvm::program_segv

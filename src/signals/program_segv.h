// The program's own view of SIGSEGV: its handler and its mask, while gpuvm's handler stays first in line.
// While system calls are trapped, the same goes for SIGSYS.
#pragma once

#include <csignal>

#include "os/signals.h"

namespace gpuvm::program_segv {

using Handler = void (*)(int, siginfo_t*, void*);

// Puts `ours` in Linux, with SA_SIGINFO, SA_RESTART and the program's signals blocked, and remembers what
// was there as the program's. May be called again to win the place back where the guards are not live.
void stand_in_front(Handler ours);
void stand_in_front_of_sigsys(Handler ours);  // with no signal blocked

// See early_threads.h. Returns a thread that could not be armed, or 0. Callers take turns.
pid_t call_early_threads();

// Called by gpuvm's handler for a signal that is not its own: runs the program's handler as Linux would
// have, or arranges the death that the process would have died.
void deliver(siginfo_t* info, void* context);

// The rest is for the guards, and is async-signal-safe once prepare() has run.
void prepare();

using os::Action;
Action to_action(const struct sigaction& action);
struct sigaction to_sigaction(const Action& action);

// Until then, the program's actions belong in Linux.
bool is_in_front(int signal = SIGSEGV);

// Stands in front, with no handler of gpuvm's if there is none yet: only deliver() can make SIGSEGV behave as
// blocked.
void stay_in_front(int signal = SIGSEGV);

// While in front: returns the program's action, and replaces it unless `wanted` is null.
Action exchange(int signal, const Action* wanted);

// Gives Linux the program's own action. No page may be protected, or be so later.
void withdraw(int signal = SIGSEGV);

void after_fork_in_child();

}  // namespace gpuvm::program_segv

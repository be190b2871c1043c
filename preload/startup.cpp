// All that the preload library does in a process that never opens OpenCL.
#include <cstdlib>

#include "os/message.h"
#include "os/process.h"
#include "os/settings.h"
#include "os/syscall.h"
#include "stats/counters.h"

namespace gpuvm::preload {
namespace {

constinit long summarising_process = 0;

[[gnu::constructor]] void enter_process() {
  if (const SettingSyntax* bad = read_environment(settings)) {
    const char* text = getenv(bad->variable);
    os::say(bad->variable, " must be ", bad->expected, ", not '", text ? text : "", "'");
    os::sys(SYS_exit_group, 2);
  }
  // A program may outlive the `gpuvm run` that started it, and with that the counters.
  if (const char* path = getenv(Counters::variable))
    share_counters(path);
  else
    summarising_process = os::sys(SYS_getpid);
}

[[gnu::destructor]] void leave_process() {
  if (runtime_in_use && !settings.quiet && summarising_process == os::sys(SYS_getpid))
    print_summary(own_counters());
}

}  // namespace
}  // namespace gpuvm::preload

#include "preload/startup.h"

#include <pthread.h>

#include <cstdlib>

#include "os/message.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/settings.h"
#include "os/syscall.h"
#include "stats/counters.h"
#include "stats/summary.h"

namespace gpuvm::preload {
namespace {

constinit bool prints_summary = false;

[[gnu::constructor]] void enter_at_load() { enter_process(); }

[[gnu::destructor]] void leave_process() {
  if (runtime_in_use && !settings.quiet && prints_summary && !in_forked_child && !os::sandboxed)
    print_summary(own_counters());
}

}  // namespace

void enter_process() {
  static constinit std::atomic<bool> has_entered = false;
  if (has_entered.exchange(true)) return;
  if (const SettingSyntax* bad = read_environment(settings)) {
    const char* text = getenv(bad->variable);
    os::say(bad->variable, " must be ", bad->expected, ", not '", text ? text : "", "'");
    os::sys(SYS_exit_group, 2);
  }
  // A program may outlive the `gpuvm run` that started it, and with that the counters.
  if (const char* path = getenv(Counters::variable))
    share_counters(path);
  else
    prints_summary = pthread_atfork(nullptr, nullptr, [] { prints_summary = false; }) == 0;
}

}  // namespace gpuvm::preload

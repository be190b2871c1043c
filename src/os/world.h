// Stopping every other thread for a moment. The signal is SIGSEGV, the one that is deliverable everywhere.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "os/lock.h"

namespace gpuvm::os {

// While this lives and holds, no other thread runs the program's code. Until then the owner must not call a
// driver, allocate, or take a lock.
class StoppedWorld {
 public:
  StoppedWorld();
  StoppedWorld(const StoppedWorld&) = delete;
  ~StoppedWorld();

  bool holds() const { return holds_; }

 private:
  Locked locked_;
  SignalSet mask_before_;  // no collector may stop the owner, since it could not stop those that wait for it
  bool holds_;
};

// While one lives, no StoppedWorld holds.
struct StoppingBarred {
  StoppingBarred();
  StoppingBarred(const StoppingBarred&) = delete;
  ~StoppingBarred();
};

// Leaves running a thread that never runs the program's code.
void never_stop(pid_t thread);
void never_stop_me();
void end_exemption();  // before a thread that called never_stop_me ends

// The SIGSEGV handler calls this first, whatever the cause, since two signals may have become one. True if the
// signal was only a request to stop. Call it with signals blocked.
bool stop_if_asked(const siginfo_t& info);

}  // namespace gpuvm::os

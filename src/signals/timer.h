#pragma once

#include <ctime>

#include "os/signals.h"
#include "os/thread.h"

namespace gpuvm {

inline constexpr int no_timer = -1;

// A timer that signals a thread, or no_timer.
inline int start_timer(int signal, sigval value, const itimerspec& when, pid_t thread = os::thread_id(),
                       clockid_t clock = CLOCK_MONOTONIC) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value = value;
  event._sigev_un._tid = thread;
  int timer = no_timer;
  if (os::sys(SYS_timer_create, clock, &event, &timer) != 0) return no_timer;
  os::sys(SYS_timer_settime, timer, 0, &when, nullptr);
  return timer;
}

}  // namespace gpuvm

// The threads that talk to the driver on behalf of faulting threads, and help with large copies. There are more
// of them whenever all are busy, so that one array's long wait never holds up another's fault.
#pragma once

#include "os/semaphore.h"

namespace gpuvm {

struct Job {
  void (*run)(Job&) = nullptr;
  Job* next = nullptr;
};

[[nodiscard]] bool start_workers();

// Has a worker run the job, and waits until that posts `answered`. The worker does not look at the job again
// after calling it. Async-signal-safe.
//
// Waking an idle processor takes longer than fetching a block, so the worker starts on the caller's.
void submit(Job& job, os::Semaphore& answered);

// Has a worker run the job, and returns at once.
void dispatch(Job& job);

// For a job that has answered and goes on working.
void leave_callers_processor();

// Calls `work` on this thread and on up to `threads - 1` workers at once, and returns when all have returned.
void share_work(unsigned threads, void (*work)(void*), void* argument);

template <class Work>
void share_work(unsigned threads, Work work) {
  share_work(
      threads, [](void* opaque) { (*static_cast<Work*>(opaque))(); }, &work);
}

}  // namespace gpuvm

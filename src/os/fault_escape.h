// Reading memory that another thread may free meanwhile.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>

namespace gpuvm::os {

// Set once gpuvm's SIGSEGV handler is there.
inline constinit std::atomic<bool> can_escape_faults = false;

// Runs the work with no signal let in, and abandons it at any SIGSEGV. So it may hold no lock.
// Async-signal-safe.
void escape_faults_of(void (*work)(void*), void* argument);

template <class Work>
void escape_faults_of(Work work) {
  escape_faults_of([](void* opaque) { (*static_cast<Work*>(opaque))(); }, &work);
}

// For the handler, before all else. True if the signal came during such work, and has been dealt with.
bool escape_if_asked(const siginfo_t& info, ucontext_t& context);

}  // namespace gpuvm::os

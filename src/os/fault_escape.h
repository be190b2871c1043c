// Reading memory by pointers that nobody has vouched for, as an unwinder must. Needs gpuvm's SIGSEGV handler.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace gpuvm::os {

// Runs the work with no signal let in, and abandons it if it faults. So it may hold no lock where it could.
// Async-signal-safe.
void escape_faults_of(void (*work)(void*), void* argument);

template <class Work>
void escape_faults_of(Work work) {
  escape_faults_of([](void* opaque) { (*static_cast<Work*>(opaque))(); }, &work);
}

// For the handler, before all else. True if the signal came during such work, and has been dealt with.
bool escape_if_asked(const siginfo_t& info, ucontext_t& context);

}  // namespace gpuvm::os

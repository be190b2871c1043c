// Syscall User Dispatch: Linux raises SIGSYS for each system call that an armed thread makes outside libc's
// text. It stays on from the first array, since a mask that changed unseen would make the next trap fatal.
// Everything but `prepare` is async-signal-safe.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "os/range.h"

namespace gpuvm::trapping {

// Null if dispatch can be used, else why not. Asks the loader, once.
const char* prepare();
bool is_prepared();

// The handler for SIGSYS is in place.
void start();

// For all threads, permanently and with no system call.
void stop();

bool is_on();

inline constinit thread_local bool is_armed = false;

// Both do nothing unless dispatch is on. The second is for a handler, whose return sets the mask.
void arm();
void arm(ucontext_t& context);

// What the guards have seen before calls were trapped.
inline constinit std::atomic<bool> has_linked_fibres = false, has_blocked_sigsys = false;

// A thread could not be armed, since it blocks the stand-in for SIGSYS on purpose.
inline constinit std::atomic<bool> has_met_conflict = false;

void disarm();

// Whether the signal is a trap of gpuvm's.
bool is_trap(const siginfo_t& info);

// The dynamic loader's code.
bool is_in_loader(Address instruction);

// After the last round of its destructors, this thread is disarmed and takes no more signals.
void watch_thread_end();

}  // namespace gpuvm::trapping

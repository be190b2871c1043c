// gpuvm's own alternate stack. A program that takes no signal need leave no room for one, so a fault's frame
// may land neither on the thread's stack nor on the program's alternate one.
//
// Linux knows only gpuvm's. What the program set is remembered, and the frame of a signal that turns out to be
// the program's is moved to where Linux would have put it. All of this is async-signal-safe.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "os/range.h"
#include "os/signals.h"

namespace gpuvm::own_stack {

// Possible if every handler has a relay, and wanted from when gpuvm takes faults.
inline constinit std::atomic<bool> possible = false, wanted = false;
void start();

// This thread's, or empty.
inline constinit thread_local Range bytes;

// Gives this thread its stack, if it needs one. Workers and the driver's threads are always busy, and need
// none.
[[gnu::cold]] void install();
inline void provide() {
  if (__builtin_expect(bytes.end == 0, false) && wanted.load(std::memory_order_relaxed) && !os::busy.locks &&
      !os::busy.in_driver)
    install();
}

// The same from inside a handler, whose return puts back the stack that its context names. Whether it did.
bool provide(ucontext_t& context);

// For a thread whose raw calls are no longer trapped: Linux gets the program's stack again. From a handler,
// with its context.
void give_back(ucontext_t* context = nullptr);

void after_fork_in_child();

// Does gpuvm's own work on this stack, for a caller that may be a small fibre. The program's handlers wait.
void run(void (*work)(void*), void* argument);

template <class Work>
void run(Work work) {
  run([](void* opaque) { (*static_cast<Work*>(opaque))(); }, &work);
}

// Whether Linux has gpuvm's stack for this thread. The program's sigaltstack() is then exchange(), which
// returns an error number.
bool is_installed();
int exchange(const stack_t* given, stack_t* before, Address callers_stack);
bool runs_on_programs_stack();

// Whether the signal came in the middle of gpuvm's code on this stack.
bool is_in_use(const ucontext_t& context);

// Whether Linux switched to this stack for the signal.
bool has_frame(const ucontext_t& context);

struct Frame {
  using Handler = void (*)(int, siginfo_t*, void*);
  int signal;
  siginfo_t* info;
  ucontext_t* context;
  Handler handler;
};
using Continuation = void (*)(int, siginfo_t*, ucontext_t*, Frame::Handler);

// Returns if the frame is where a handler with or without SA_ONSTACK would have it. Else moves it there and
// jumps to `next`, whose return ends the signal. The caller's frames are abandoned.
void move_frame(const Frame& frame, bool on_alternate, Continuation next);

// Around a handler of the program's, which sees its own stack in the context. The second only if the first
// returned true.
bool before_handler(ucontext_t& context);
void after_handler(ucontext_t& context);

}  // namespace gpuvm::own_stack

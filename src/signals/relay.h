// A relay stands in front of each handler of the program's. It chooses when the handler runs (postpone.h), on
// which thread, and on which stack (own_stack.h).
#pragma once

#include <ucontext.h>

#include <csignal>

#include "signals/forwarding.h"

namespace gpuvm {

using SignalHandler = void (*)(int, siginfo_t*, void*);

// What Linux gets for a handler of the program's, and what the program sees of that.
void* relay_for(int signal, void* handler);
void* handler_behind(void* relay);

// Whether the signal's handler is libc's or gpuvm's.
bool is_reserved(int signal);

// Goes on with a signal that ended a trapped call, in the frame of the trap. It may not return.
void relay_interruption(const forwarding::Interruption& kept, siginfo_t* info, ucontext_t* context);

// Called once it is known that the guards see every handler as it is installed.
void rely_on_relays();

// A fetch may need such a thread, so it passes the program's signals on.
inline constinit thread_local bool on_driver_thread = false;

// Calls a handler whose frame is where it belongs.
void run_handler(int signal, siginfo_t* info, ucontext_t* context, SignalHandler handler);

}  // namespace gpuvm

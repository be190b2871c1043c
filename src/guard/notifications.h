// libc runs a SIGEV_THREAD function on a thread that no guard has seen start, and a timer's with every signal
// really blocked. So it is given an entry point that first sets the thread up.
#pragma once

#include "guard/buffers.h"

namespace gpuvm::guard {

void lead_to_entry(sigevent& event);

// For an event that libc copies: points the argument at a changed copy, if it needs one.
void lead_to_entry(Buffers& call, Word& argument, sigevent& copy);

}  // namespace gpuvm::guard

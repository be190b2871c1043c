#pragma once

#include "guard/call.h"

namespace gpuvm::guard {

// Of a system call. Null if it needs none.
Guard guard_of(long number);

// What to hand out in place of a function of libc's: it behaves the same, but is guarded. Null if the function
// needs no guard. The name only chooses among aliases.
void* guarded_form(void* function, const char* name);

}  // namespace gpuvm::guard

// A trap takes microseconds, and OpenMP makes raw futex calls around every loop. So an instruction that is
// trapped often is made to jump to shortcut.S instead, which traps only the calls that need a guard.
#pragma once

#include "os/range.h"

namespace gpuvm::guard {

// For each trap, with the address of its instruction. Async-signal-safe.
void note_trap(Address instruction, long number, Address second_argument, Address stack_pointer);

}  // namespace gpuvm::guard

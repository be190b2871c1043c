#pragma once

#include "guard/call.h"

namespace gpuvm::guard {

// Before a clone with these flags.
void note_shared_memory(Word flags);

// Whether this process only borrows its memory, and so must change none of gpuvm's records of the process.
bool is_vfork_child();

}  // namespace gpuvm::guard

// A guard must not crash on a bad pointer, which has to reach Linux and give EFAULT.
#pragma once

#include "os/range.h"

namespace gpuvm::guard {

// Whether the bytes can be read, as far as that is known without a system call.
bool is_known_readable(Range bytes);

// Whether these settled bytes can be read. Asks Linux if it must, and says no if it may not.
bool is_readable(Range bytes);

// Whether they are surely a part of the stack that this thread started on.
bool is_on_own_stack(Range bytes);

}  // namespace gpuvm::guard

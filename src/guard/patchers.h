// The registration caches of Open MPI, UCX and libfabric learn that pages have gone by overwriting the code
// that dlsym finds for munmap and its like. That must be libc's: a guard that is overwritten guards nothing,
// and `free` does not pass through it, so the cache would keep pages that the program no longer has.
#pragma once

#include "guard/call.h"

namespace gpuvm::guard {

// What to call in place of dlsym if such a library asks for such a function, or else null.
Function look_up_for_patcher(void* library, const char* name, const void* caller);

}  // namespace gpuvm::guard

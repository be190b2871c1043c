#pragma once

#include "os/objects.h"

namespace gpuvm::preload {

// What the program gets in place of the function at this address, or null if it may have that.
void* guard_for(void* address, const char* name);

// Most guards take only references to a version of libc's. This leads to them the references that have none and
// still end in libc, as those of a library that was linked without it do. Not for RTLD_DEEPBIND.
void bind_to_guards(const os::Object& object);

}  // namespace gpuvm::preload

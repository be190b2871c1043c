#pragma once

#include "os/objects.h"

namespace gpuvm::preload {

// What the program gets in place of the function at this address, or null if it may have that.
void* guard_for(void* address, const char* name);

// Where an object's references were looked up. The second is RTLD_DEEPBIND, with nothing left to bind lazily.
enum class Scope : bool { global, own_first };

// Leads to the guards the references that have ended in libc. In the global scope those are the ones without a
// version, as in a library that was linked without libc.
void bind_to_guards(const os::Object& object, Scope scope);

}  // namespace gpuvm::preload

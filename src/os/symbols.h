// The definitions of libc's names. They lie in libc or in an object that was loaded before it, and those never
// go away. So these look-ups need no loader: they are async-signal-safe, and leave dlerror() alone.
#pragma once

#include "os/elf.h"

namespace gpuvm::os {

// Each returns null if there is none. Without a version, they mean the one that this library's guard stands
// for.

// Where the program's calls go.
void* first_symbol(const char* name);
// Where this library's guard sends them: past any other copy of gpuvm, to another wrapper or to libc.
void* next_symbol(const char* name, const char* version = nullptr);
// Past all guards and wrappers.
void* libc_symbol(const char* name, const char* version = nullptr);
// This library's export.
void* own_symbol(const char* name, const char* version = nullptr);

// The first object to define the name, gpuvm aside.
const link_map* provider_of(const char* name);

// Where a reference without a version binds. In libc that is the original version.
void* unversioned_symbol(const char* name);

// libc's function, if the address is this name's in libc or in another copy of gpuvm that comes before libc.
void* libc_symbol_at(const void* address, const char* name);

// libc's dlsym, which the preload library covers with its own. It locks, and changes dlerror().
using Dlsym = void* (*)(void* handle, const char* name);
inline Dlsym real_dlsym() { return reinterpret_cast<Dlsym>(libc_symbol("dlsym")); }

}  // namespace gpuvm::os

// A library that keeps the addresses of functions which release memory. Programs link it, or open it later.
#include <dlfcn.h>

#include <cstdlib>
#include <new>

using Release = void (*)(void*);

static Release volatile relocated = operator delete;
static const Release looked_up = reinterpret_cast<Release>(dlsym(RTLD_DEFAULT, "_ZdlPv"));

extern "C" {
Release copied_release = free;  // an executable that names it gets a copy

void release_by_call(void* block) { operator delete(block); }
void release_by_relocation(void* block) { relocated(block); }
void release_by_early_look_up(void* block) { looked_up(block); }
}

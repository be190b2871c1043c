// Calls the loader from a library.
#include <dlfcn.h>

extern "C" {
void (*while_loading)();

// None is a tail call, which would have another caller.
void find(void*& address, void* library, const char* name, const char* version) {
  address = version ? dlvsym(library, name, version) : dlsym(library, name);
}
void load(void*& library, const char* path) { library = dlopen(path, RTLD_NOW); }
}

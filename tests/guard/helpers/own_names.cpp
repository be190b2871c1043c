// A library with its own uses for names that gpuvm guards.
#include <dlfcn.h>

extern "C" {
int times, openat2, cfree, pidfd_spawn;
double own_link(double length) asm("link");
double own_link(double length) { return 2 * length; }

bool uses_own_names() {
  return ++times + ++openat2 + ++cfree + ++pidfd_spawn == 4 && own_link(1.5) == 3 &&
         dlsym(RTLD_DEFAULT, "times") == &times;
}
}

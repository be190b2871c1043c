// Another preloaded library that stands in front of libc, as tracers and profilers do.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

extern "C" {
int forwarded_writes;

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  ++forwarded_writes;
  return reinterpret_cast<decltype(&pwrite)>(dlsym(RTLD_NEXT, "pwrite"))(file, bytes, size, offset);
}

int sigprocmask(int how, const sigset_t* set, sigset_t* before) {
  static const auto next =
      reinterpret_cast<decltype(&sigprocmask)>(dlvsym(RTLD_NEXT, "sigprocmask", "GLIBC_2.2.5"));
  return next(how, set, before);
}

int munmap(void* address, size_t size) {
  return reinterpret_cast<decltype(&munmap)>(dlsym(dlopen("libc.so.6", RTLD_LAZY), "munmap"))(address, size);
}

int madvise(void* address, size_t size, int advice) {
  return reinterpret_cast<decltype(&madvise)>(dlsym(RTLD_NEXT, "madvise"))(address, size, advice);
}
}

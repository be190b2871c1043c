// An allocator with one lock for all threads. It lets a case act while that is held.
#include <dlfcn.h>

#include <mutex>
#include <utility>

static std::mutex lock;
static thread_local void (*next_action)() = nullptr;

extern "C" {
void inside_next_malloc(void (*action)()) { next_action = action; }

void* malloc(size_t bytes) noexcept {
  static const auto libc_malloc =
      reinterpret_cast<void* (*)(size_t)>(dlvsym(RTLD_NEXT, "malloc", "GLIBC_2.2.5"));
  const std::lock_guard locked(lock);
  if (next_action) std::exchange(next_action, nullptr)();
  return libc_malloc(bytes);
}

// In front of gpuvm, this one goes on to its guard.
void* valloc(size_t bytes) noexcept {
  static const auto next_valloc = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "valloc"));
  const std::lock_guard locked(lock);
  if (next_action) std::exchange(next_action, nullptr)();
  return next_valloc(bytes);
}
}

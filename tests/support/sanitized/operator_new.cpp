// A sanitizer has operators that go around malloc, for which the preload library would stop protecting.
#include <algorithm>
#include <cstdlib>
#include <new>

using std::align_val_t;

void* operator new(size_t bytes) { return malloc(bytes); }
void* operator new[](size_t bytes) { return malloc(bytes); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return malloc(bytes); }
void* operator new[](size_t bytes, const std::nothrow_t&) noexcept { return malloc(bytes); }
void* operator new(size_t bytes, align_val_t unit) {
  void* block = nullptr;
  if (posix_memalign(&block, std::max(static_cast<size_t>(unit), sizeof block), bytes) != 0) abort();
  return block;
}
void* operator new[](size_t bytes, align_val_t unit) { return operator new(bytes, unit); }

void operator delete(void* block) noexcept { free(block); }
void operator delete[](void* block) noexcept { free(block); }
void operator delete(void* block, const std::nothrow_t&) noexcept { free(block); }
void operator delete(void* block, size_t) noexcept { free(block); }
void operator delete[](void* block, size_t) noexcept { free(block); }
void operator delete(void* block, align_val_t) noexcept { free(block); }
void operator delete[](void* block, align_val_t) noexcept { free(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { free(block); }
void operator delete[](void* block, size_t, align_val_t) noexcept { free(block); }

#include "os/pages.h"

#include <unistd.h>

#include <cerrno>

#include "os/file.h"
#include "os/syscall.h"

#ifdef GPUVM_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace gpuvm::os {
namespace {

constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack

// Linux hands an address out again only after it was given up. ThreadSanitizer does not see raw system
// calls, and would take the old and the new pages for the same memory.
#ifdef GPUVM_THREAD_SANITIZER
constinit bool sanitizer_started = false;
[[gnu::constructor]] void note_start() { sanitizer_started = true; }
void before_giving_up_addresses() {
  if (sanitizer_started) __tsan_release(&sanitizer_started);
}
void after_getting_addresses() {
  if (sanitizer_started) __tsan_acquire(&sanitizer_started);
}
#else
void before_giving_up_addresses() {}
void after_getting_addresses() {}
#endif

void* mapped(long result) {
  after_getting_addresses();
  return result < 0 ? nullptr : reinterpret_cast<void*>(result);
}

}  // namespace

size_t page_size() { return getpagesize(); }

void* map(size_t bytes) {
  return mapped(sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void* map_file(const char* path, size_t bytes) {
  const File file(path, O_RDWR);
  if (!file.is_open() || sys(SYS_lseek, file.descriptor(), 0, SEEK_END) < static_cast<long>(bytes))
    return nullptr;
  return mapped(sys(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0));
}

void unmap(Range pages) {
  before_giving_up_addresses();
  sys(SYS_munmap, pages.begin, pages.size());
}

void prefer_huge_pages(Range pages) { sys(SYS_madvise, pages.begin, pages.size(), MADV_HUGEPAGE); }

bool protect(Range pages, Protection protection) {
  constexpr int flags[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
  return sys(SYS_mprotect, pages.begin, pages.size(), flags[static_cast<int>(protection)]) == 0;
}

void populate(Address page) {
  if (sys(SYS_madvise, page, page_size(), populate_write) == -EINVAL)
    __atomic_fetch_or(reinterpret_cast<volatile char*>(page), 0, __ATOMIC_RELAXED);
}

Moved move_aside(Range pages) {
  const long result =
      sys(SYS_mremap, pages.begin, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0);
  if (result < 0)
    return {{}, result == -EFAULT || result == -ENOMEM ? MoveError::try_fewer : MoveError::refused};
  return {Range::of(mapped(result), pages.size()), MoveError::none};
}

bool move_back(Range aside, Range destination) {
  before_giving_up_addresses();
  return sys(SYS_mremap, aside.begin, aside.size(), destination.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
             destination.begin) >= 0;
}

size_t max_mappings() {
  constexpr size_t linux_default = 65530;
  std::array<char, 24> buffer;
  std::string_view text = File("/proc/sys/vm/max_map_count").read(buffer);
  return text.empty() ? linux_default : take_number(text, 10);
}

}  // namespace gpuvm::os

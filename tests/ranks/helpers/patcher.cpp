// Stands in for a registration cache: it overwrites the munmap that dlsym gives it with a jump.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace {

std::atomic<uintptr_t> watched = 0;

long note_and_unmap(uintptr_t begin, size_t bytes) {
  if (watched - begin < bytes) watched = 0;
  return syscall(SYS_munmap, begin, bytes);
}

}  // namespace

extern "C" bool patch_munmap() {
  void* code = dlsym(RTLD_NEXT, "munmap");
  if (!code) code = dlsym(RTLD_DEFAULT, "munmap");
  const struct [[gnu::packed]] {
    uint16_t load_rax = 0xb848;
    decltype(&note_and_unmap) target = note_and_unmap;
    uint16_t jump_to_rax = 0xe0ff;
  } jump;
  const size_t offset = reinterpret_cast<uintptr_t>(code) % getpagesize();
  char* const page = static_cast<char*>(code) - offset;
  // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): the page may hold mprotect itself.
  if (mprotect(page, offset + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  memcpy(code, &jump, sizeof jump);
  return mprotect(page, offset + sizeof jump, PROT_READ | PROT_EXEC) == 0;
}

extern "C" void register_address(const void* address) { watched = reinterpret_cast<uintptr_t>(address); }
extern "C" bool is_registered() { return watched != 0; }

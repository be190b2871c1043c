#include "guard/patchers.h"

#include <dlfcn.h>
#include <strings.h>
#include <sys/syscall.h>

#include <cstdlib>

#include "memory/block_pool.h"
#include "memory/step_down.h"
#include "os/rebind.h"
#include "os/symbols.h"

namespace gpuvm::guard {
namespace {

constexpr const char* patchers[] = {"libopen-pal", "mca_patcher_", "libucm", "libfabric"};
constexpr struct {
  const char* name;
  long number;
} patched[] = {{"mmap", SYS_mmap},   {"munmap", SYS_munmap}, {"mremap", SYS_mremap}, {"madvise", SYS_madvise},
               {"shmat", SYS_shmat}, {"shmdt", SYS_shmdt},   {"brk", SYS_brk},       {"sbrk", SYS_brk}};

constinit std::atomic<Function> guarded_syscall = nullptr, plain_syscall = nullptr;

bool is_patched(const char* name) {
  for (const auto& function : patched)
    if (os::is_same_name(function.name, name)) return true;
  return false;
}

bool is_patcher(const os::Object& object) {
  for (const char* name : patchers)
    if (os::is_named_like(object, name)) return true;
  return false;
}

// A patch ends in syscall(). That call has passed its guard already, or else it is libc's own, which the guards
// must not take for the program's: they would see malloc reserve an arena, but not open it.
Word syscall_of_patch(Word number, Word a, Word b, Word c, Word d, Word e, Word f) {
  for (const auto& function : patched)
    if (function.number == static_cast<long>(number)) return plain_syscall.load()(number, a, b, c, d, e, f);
  return guarded_syscall.load()(number, a, b, c, d, e, f);
}

Word find_in_libc(Word, const char* name) {
  keep_pages_of_blocks();
  guarded_syscall = reinterpret_cast<Function>(os::first_symbol("syscall"));
  plain_syscall = reinterpret_cast<Function>(os::next_symbol("syscall"));
  os::for_each_object_since(0, [](const os::Object& object) {
    if (!is_patcher(object)) return;
    os::rebind(object, [](const char* wanted, Address) {
      return os::is_same_name(wanted, "syscall") ? reinterpret_cast<Address>(syscall_of_patch) : 0;
    });
  });
  return address_of(os::libc_symbol(name));
}

// UCX then redirects the program's references instead, those to `free` too, and calls what it has looked up.
bool ucx_rebinds() {
  const char* const mode = getenv("UCX_MEM_MMAP_HOOK_MODE");
  return mode && strcasecmp(mode, "reloc") == 0;
}

}  // namespace

// An older libfabric asks for the default definitions, only to call them.
Function look_up_for_patcher(void* library, const char* name, const void* caller) {
  if (!name || library != RTLD_NEXT || !is_patched(name)) return nullptr;
  const os::Object object = os::wait_for_object_at(address_of(caller));
  if (!is_patcher(object)) return nullptr;
  if (!os::is_named_like(object, "libucm") || !ucx_rebinds())
    return reinterpret_cast<Function>(reinterpret_cast<void*>(find_in_libc));
  step_down(Level::staged, "UCX takes over the program's allocations", "Unset UCX_MEM_MMAP_HOOK_MODE.");
  return nullptr;
}

}  // namespace gpuvm::guard

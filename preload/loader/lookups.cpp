// What gpuvm learns from the dynamic loader: an ICD loader finding a driver, libraries that arrive, and
// look-ups that would go around the guards.
#include <dlfcn.h>

#include <atomic>
#include <string_view>

#include "os/range.h"
#include "os/symbols.h"
#include "preload/loader/unguarded_code.h"
#include "preload/opencl/drivers.h"

namespace gpuvm::preload {
namespace {

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[],
    __etext[];  // of this library; the linker defines them

// gpuvm's own definition of a name, or null. If another library has the name, it can never be unloaded again.
void* own_symbol(const char* name) {
  void* symbol = os::real_dlsym()(RTLD_DEFAULT, name);
  return Range{address_of(__ehdr_start), address_of(__etext)}.contains(address_of(symbol)) ? symbol : nullptr;
}

bool is_libcs(void* symbol) {
  Dl_info its{}, libc{};
  return dladdr(symbol, &its) && dladdr(reinterpret_cast<void*>(os::real_dlsym()), &libc) &&
         its.dli_fbase == libc.dli_fbase;
}

void* look_up_in_library(void* library, const char* name) {
  void* symbol = os::real_dlsym()(library, name);
  if (!symbol) return nullptr;
  if (void* hook = hook_driver_symbol(name, symbol)) return hook;
  // A second copy of gpuvm stays dormant, and ctypes or Mono asking libc by name still get the guards. Whoever
  // stands between the guards and libc may be asking for libc's own function, and must get that.
  if (std::string_view(name).starts_with("gpuvm_") || (symbol == os::next_symbol(name) && is_libcs(symbol)))
    if (void* own = own_symbol(name)) return own;
  return os::real_dlsym()(library, name);  // once more, to leave dlerror as it should be
}

template <size_t>
void* cached_next(const char* name) {
  static constinit std::atomic<void*> found;
  if (!found) found = os::next_symbol(name);
  return found;
}

}  // namespace

extern "C" {

void* gpuvm_choose_dlsym(void* library, const char* name) {
  // A sanitizer asks for what is next while the string functions that it covers do not work yet.
  if (name && library != RTLD_NEXT) notice_symbol(name);
  const bool depends_on_caller = library == RTLD_DEFAULT || library == RTLD_NEXT;
  return reinterpret_cast<void*>(depends_on_caller || !name ? os::real_dlsym() : look_up_in_library);
}

void* gpuvm_choose_dlopen(const char* path, int flags) {
  if (path && !(flags & RTLD_NOLOAD)) {
    notice_library(path);
    if (flags & RTLD_DEEPBIND) notice_unguarded_library(path);
  }
  return cached_next<0>("dlopen");
}

void* gpuvm_choose_dlmopen(Lmid_t name_space, const char* path, int flags) {
  if (path && name_space != LM_ID_BASE) notice_unguarded_library(path);
  gpuvm_choose_dlopen(path, flags);
  return cached_next<1>("dlmopen");
}
}

}  // namespace gpuvm::preload

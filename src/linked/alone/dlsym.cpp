// Only libgpuvm.so has this, as the preload library has its own. CUDA's runtime keeps the functions that it
// looks up, and may do so before gpuvm_init.
#include "guard/call.h"
#include "guard/patchers.h"
#include "hooks/cuda/driver.h"

namespace gpuvm::guard {

GPUVM_SYMBOL(next_dlsym, "dlsym", no_number, nullptr);

extern "C" Function gpuvm_choose_dlsym(void* library, const char* name, Word, const void* caller) {
  if (const Function own = look_up_for_patcher(library, name, caller)) return own;
  if (name && hooks::cuda::is_drivers_name(name)) hooks::cuda::hook_loaded_driver();
  return next_dlsym.next();
}

}  // namespace gpuvm::guard

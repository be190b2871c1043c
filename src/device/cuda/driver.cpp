#include "device/cuda/driver.h"

#include <dlfcn.h>

#include "os/symbols.h"

namespace gpuvm::cuda {

const char* load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) return "the CUDA driver, libcuda.so.1, cannot be loaded";
  bool complete = true;
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(os::real_dlsym()(library, symbol));
    complete &= function != nullptr;
  };
#define GPUVM_FIND(name, version, parameters) find(cu.name, #name version);
  GPUVM_CUDA_FUNCTIONS(GPUVM_FIND)
#undef GPUVM_FIND
  if (!complete) return "the CUDA driver is older than 11.2";
  return cu.cuInit(0) == success ? nullptr : "the CUDA driver finds no device, or cannot start";
}

}  // namespace gpuvm::cuda

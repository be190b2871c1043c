// Libraries that the tool loads only when it needs them, so that `gpuvm run` starts on a machine without them.
#pragma once

#include <dlfcn.h>
#include <link.h>

namespace gpuvm::cli {

// Null if it is not installed.
inline void* load_optional(const char* soname) { return dlopen(soname, RTLD_NOW | RTLD_LOCAL); }

inline const char* path_of(void* library) {
  link_map* entry = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, &entry) == 0 ? entry->l_name : "";
}

}  // namespace gpuvm::cli

// A function of a library from load_optional, with the type that its header gives it.
#define GPUVM_FROM(library, function)                                                             \
  [] {                                                                                            \
    static const auto found = reinterpret_cast<decltype(&(function))>(dlsym(library, #function)); \
    return found;                                                                                 \
  }()

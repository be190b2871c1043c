// Libraries whose references the loader does not lead to the guards: those that are opened with RTLD_DEEPBIND,
// and those in a namespace of their own.
#pragma once

#include <dlfcn.h>

#include <cstdint>

namespace gpuvm::preload {

// Lives around a dlopen that binds deeply.
class DeepBinding {
 public:
  DeepBinding();
  DeepBinding(const DeepBinding&) = delete;
  ~DeepBinding();

  static bool is_under_way();

  // Leads what that has loaded so far to the guards.
  static void bind_new_objects();

 private:
  uint64_t loads_;
  DeepBinding* outer_;
};

void step_down_for_lazy_binding(const char* path);

// Only a reference that is bound shows where it leads.
template <class Open>
void* open_deeply(const char* path, int flags, Open open) {
  const DeepBinding binding;
  const int at_once = (flags & ~RTLD_LAZY) | RTLD_NOW;
  void* library = open(flags & RTLD_BINDING_MASK ? at_once : flags);
  if (!library && flags != at_once && (library = open(flags))) step_down_for_lazy_binding(path);
  return library;
}

// For a library that dlmopen has put in another namespace. The system calls of its own libc are trapped.
void notice_namespace(void* library);

}  // namespace gpuvm::preload

#include "preload/loader/deep_binding.h"

#include <cerrno>
#include <utility>

#include "guard/raw_calls.h"
#include "memory/step_down.h"
#include "os/symbols.h"
#include "preload/loader/bindings.h"

namespace gpuvm::preload {
namespace {

constinit thread_local DeepBinding* innermost = nullptr;

}  // namespace

DeepBinding::DeepBinding() : loads_(os::loads_so_far()), outer_(std::exchange(innermost, this)) {}

DeepBinding::~DeepBinding() {
  bind_new_objects();
  innermost = outer_;
}

bool DeepBinding::is_under_way() { return innermost; }

void DeepBinding::bind_new_objects() {
  if (!innermost) return;
  const int program_errno = errno;
  innermost->loads_ = os::for_each_object_since(
      innermost->loads_, [](const os::Object& object) { bind_to_guards(object, Scope::own_first); });
  errno = program_errno;
}

void step_down_for_lazy_binding(const char* path) {
  step_down(Level::staged, os::Text(path, " is opened with RTLD_DEEPBIND, and has undefined symbols").c_str(),
            "Link it with all that it uses.");
}

void notice_namespace(void* library) {
  guard::has_other_namespaces = true;
  guard::look_for_raw_calls();
  if (os::real_dlsym()(library, "clGetPlatformIDs") || os::real_dlsym()(library, "cuInit")) {
    note_first_use();  // no other may come
    step_down(Level::staged, "dlmopen has loaded a driver whose calls gpuvm does not see", "Use dlopen.");
  }
  dlerror();
}

}  // namespace gpuvm::preload

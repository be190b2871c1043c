// Libraries that the loader does not lead to the guards, and processes that cannot have their calls trapped.
#include <dlfcn.h>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

std::string self_reliant() { return build_path("lib/libguard_self_reliant.so"); }

void require_writes(void* library, const Scene& scene) {
  REQUIRE(library);
  const auto send = reinterpret_cast<ssize_t (*)(int, const void*, size_t)>(dlsym(library, "write_on_thread"));
  for (Word seed = 2; seed < 4; ++seed) {
    const ScratchFile file;
    REQUIRE(send(file.descriptor, scene.defer(seed).data(), array_bytes) == array_bytes &&
            holds(file.view, seed));
  }
  REQUIRE(holds(scene.defer(4), 4));
}

void require_frees(void* library, const Scene& scene) {
  const auto release = reinterpret_cast<void (*)(void*)>(dlsym(library, "release"));
  REQUIRE_MOVES_AT_MOST(edge_bytes, release(scene.defer(5).data()));
  const Scene next = scene_over({static_cast<Word*>(calloc(array_bytes, 1)), array_words});
  next.upload(next.data, next.words);
  REQUIRE(next.equals(next.data, mapped_words(array_bytes)));
}

}  // namespace

CASE(deep_binding, before_opencl, .modes = modes) {
  void* library = dlopen(self_reliant().c_str(), RTLD_LAZY | RTLD_DEEPBIND);
  const Scene scene;
  require_writes(library, scene);
  require_frees(library, scene);
}

CASE(deep_binding, after_a_deferral, .modes = modes) {
  const Scene scene;
  scene.defer(1);
  void* library = dlopen(self_reliant().c_str(), RTLD_LAZY | RTLD_DEEPBIND);
  REQUIRE(holds(scene.words, 1));
  require_writes(library, scene);
  require_frees(library, scene);
}

CASE(namespaces, before_opencl, .modes = modes) {
  void* library = dlmopen(LM_ID_NEWLM, self_reliant().c_str(), RTLD_NOW);
  require_writes(library, Scene());
}

CASE(namespaces, after_a_deferral, .modes = modes) {
  const Scene scene;
  scene.defer(1);
  require_writes(dlmopen(LM_ID_NEWLM, self_reliant().c_str(), RTLD_NOW), scene);
}

CASE(without_dispatch, only_code_with_raw_calls_ends_protection, .modes = mode::lazy_remap,
     .says = "libguard_raw_writer.so makes system calls without libc") {
  become("bin/guard_without_dispatch");
}

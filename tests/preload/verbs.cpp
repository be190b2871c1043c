// Memory that is registered with an RDMA device, by each route to libibverbs.
#include <dlfcn.h>

#include <cerrno>

#include "helpers/mock_verbs.h"
#include "support/harness/left_alone.h"

using namespace support;

namespace {

constexpr Modes modes = mode::plain | mode::lazy_remap | mode::auto_gpu;

void* load(const std::string& helper, int flags = RTLD_LAZY) {
  void* library = dlopen(build_path("lib/helpers/lib" + helper + ".so").c_str(), flags);
  REQUIRE(library);
  return library;
}

#define FIND(library, name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

Words words_of(const Region* region) {
  REQUIRE(region && region->length == array_bytes);
  return {static_cast<Word*>(region->address), array_words};
}

// The result is on the host by the time that the device could read it.
template <class Register>
void register_deferred(Scene scene, Register register_array) {
  const Bystander bystander(scene);
  scene.words = heap_words(array_bytes);
  const Words words = words_of(register_array(scene.defer(1).data()));
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(words.data() == scene.words.data() && holds(words, 1)));
  bystander.require_deferred();
  require_left_alone(scene, words);
}

void use_plugin(void* plugin) {
  const Scene scene;
  require_left_alone(scene, words_of(FIND(plugin, registered_at_load)()));
  register_deferred(scene, [&](void* array) { return FIND(plugin, register_linked)(array, array_bytes); });
}

}  // namespace

CASE(verbs, are_absent_until_loaded, .modes = modes) {
  Scene().defer(1);
  REQUIRE(!dlsym(RTLD_DEFAULT, "ibv_reg_mr") && dlerror());
  load("ibverbs");
  REQUIRE(!dlsym(RTLD_DEFAULT, "ibv_reg_mr") && !dlvsym(RTLD_DEFAULT, "ibv_reg_mr", "IBVERBS_1.1"));
}

CASE(verbs, loading_fetches_nothing, .modes = modes) {
  const Scene scene;
  const Bystander bystander(scene);
  load("ibverbs");
  dlopen("libibverbs.so.1", RTLD_NOW);  // the real one, if there is one
  bystander.require_deferred();
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(verbs, each_function_is_seen, .modes = modes) {
  const Scene scene;
  for (const char* name : {"ibverbs", "bare_verbs"}) {
    void* verbs = load(name);
    Region* region = nullptr;
    register_deferred(scene, [&](void* array) {
      return region = FIND(verbs, ibv_reg_mr)(nullptr, array, array_bytes, local_write);
    });
    register_deferred(scene, [&](void* array) {
      return FIND(verbs, ibv_reg_mr_iova)(nullptr, array, array_bytes, 0, local_write);
    });
    register_deferred(scene, [&](void* array) {
      void* found = dlvsym(verbs, "ibv_reg_mr_iova2", "IBVERBS_1.8");
      const auto function =
          found ? reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(found) : FIND(verbs, ibv_reg_mr_iova2);
      return function(nullptr, array, array_bytes, 0, local_write);
    });
    register_deferred(scene, [&](void* array) {
      RegionAttributes attributes{array_bytes, local_write, has_address, 0, array};
      return FIND(verbs, ibv_reg_mr_ex)(nullptr, &attributes);
    });
    register_deferred(scene, [&](void* array) {
      REQUIRE(FIND(verbs, ibv_rereg_mr)(region, change_translation, nullptr, array, array_bytes, local_write) ==
              0);
      return region;
    });
  }
}

CASE(verbs, registration_before_the_first_use_is_seen, .modes = modes) {
  const auto function =
      reinterpret_cast<decltype(&ibv_reg_mr)>(dlvsym(load("ibverbs"), "ibv_reg_mr", "IBVERBS_1.1"));
  const Words words = words_of(function(nullptr, heap_words(array_bytes).data(), array_bytes, local_write));
  require_left_alone(Scene(), words);
}

CASE(verbs, linked_from_the_start, .modes = modes, .preload_after = "helpers/libneeds_verbs.so") {
  use_plugin(RTLD_DEFAULT);
}
CASE(verbs, linked_by_a_local_plugin, .modes = modes) { use_plugin(load("needs_verbs")); }
CASE(verbs, linked_lazily_without_versions, .modes = modes) { use_plugin(load("needs_bare_verbs")); }

CASE(verbs, linked_by_a_plugin_that_comes_later, .modes = modes) {
  load("ibverbs");
  Scene().defer(1);
  use_plugin(load("needs_verbs"));
}

CASE(verbs, loaded_again, .modes = modes) {
  for (int round = 0; round < 100; ++round) REQUIRE(dlclose(load("ibverbs")) == 0);
  use_plugin(load("needs_verbs"));
}

CASE(verbs, all_memory_ends_protection_unless_refused, .modes = modes, .says = "registers all its memory") {
  const Scene scene;
  const auto function = FIND(load("ibverbs"), ibv_reg_mr);
  REQUIRE(!function(nullptr, nullptr, SIZE_MAX, 0) && errno == EINVAL);
  scene.defer(1);
  REQUIRE(function(nullptr, nullptr, SIZE_MAX, local_write));
  REQUIRE_MOVES_AT_MOST(0, REQUIRE(holds(scene.words, 1)));
  const Counters before = Counters::now();
  REQUIRE(holds(scene.produce(heap_words(array_bytes), 2), 2) && before.since().deferred == 0);
}

// Transfers and faults while the dynamic loader is busy, or has something to say.
#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <thread>

#include "guard/finder.h"
#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes once = mode::plain | mode::lazy_remap;
constexpr const char* plugin = "libguard_waiting_plugin.so";  // only on the finder's search path

alignas(page_bytes) Word static_words[array_words];

const Scene& opened() {
  static const Scene scene;
  return scene;
}

// The process's first large transfers. The driver loads no kernel for them.
void transfer() {
  Word seed = 0;
  for (const Words words : {opened().words, Words(static_words)}) {
    opened().upload(opened().data, fill(words, ++seed));
    const Counters before = Counters::now();
    opened().download(words, opened().data);
    REQUIRE_IF_LAZY(before.since().deferred, ==, 1);
    REQUIRE(holds(words, seed));
  }
}

void wait_for_transfers() { std::thread(transfer).join(); }

}  // namespace

CASE(loader, walk_waits_for_transfers, .modes = once) {
  opened();
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void*) {
        wait_for_transfers();
        return 1;
      },
      nullptr);
}

CASE(loader, constructor_waits_for_transfers, .modes = once) {
  opened();
  const Finder finder;
  *static_cast<void (**)()>(dlsym(finder.handle, "while_loading")) = wait_for_transfers;
  REQUIRE(finder.load(plugin) && !dlerror());
}

CASE(loader, error_outlasts_transfers, .modes = once) {
  opened();
  REQUIRE(Finder().load(plugin) && !dlopen(plugin + 1, RTLD_NOW));
  transfer();
  const char* error = dlerror();
  REQUIRE(error && strstr(error, plugin + 1));
  transfer();
  REQUIRE(!dlerror());
}

CASE(loader, origin_is_the_callers, .modes = once) {
  const Scene scene;
  REQUIRE(dlopen("$ORIGIN/../lib/libguard_finder.so", RTLD_NOW) && !dlopen(plugin, RTLD_NOW));
}

// No device is needed for the runtime to come into use.
CASE(allocators, are_checked_after_gpuvm_init, .modes = mode::lazy_remap, .environment = "COUNT_UNDER_LOCK=1",
     .preload_before = "libguard_counting_malloc.so", .says = "in a lock of its own") {
  constexpr int cuda = 0x2;
  reinterpret_cast<int (*)(unsigned, void**, int)>(dlsym(RTLD_DEFAULT, "gpuvm_init"))(1, nullptr, cuda);
  REQUIRE(holds(Device::open().produce(heap_words(array_bytes), 1), 1));
  REQUIRE_THAT(Counters::now().deferred, ==, 0);
}

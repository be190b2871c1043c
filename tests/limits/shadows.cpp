// Shadows take nothing that the program needs.
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>

#include "limits/cap.h"
#include "limits/subject.h"

using namespace support;

namespace {

constexpr size_t shadow_bytes = 32 * MiB;

void* map_anonymous(size_t bytes) {
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

bool starts_thread_with_stack(size_t bytes) {
  pthread_attr_t attributes;
  pthread_t thread = 0;
  REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, bytes) == 0);
  const auto body = [](void*) -> void* { return nullptr; };
  return pthread_create(&thread, &attributes, body, nullptr) == 0 && pthread_join(thread, nullptr) == 0;
}

// Under a limit that leaves room for the allocation only in the shadow's place.
void require_yield(bool (*allocate)(size_t)) {
  Subject subject(shadow_bytes);
  subject.stir();
  const Counters before = Counters::now();
  REQUIRE_THAT(before.deferred, >, 0);
  const Cap cap(RLIMIT_AS, status_bytes("VmSize:") + 48 * MiB);
  REQUIRE(allocate(64 * MiB));
  REQUIRE_THAT(before.since().evictions, ==, 1);
  subject.check();
}

void* volatile kept;

}  // namespace

CASE(shadows, yield_to_malloc, .modes = mode::lazy_remap) {
  require_yield([](size_t bytes) { return (kept = malloc(bytes), kept != nullptr); });
}

CASE(shadows, yield_to_realloc, .modes = mode::lazy_stop) {
  kept = malloc(1);
  require_yield([](size_t bytes) { return (kept = realloc(kept, bytes), kept != nullptr); });
}

CASE(shadows, yield_to_mmap, .modes = mode::lazy_remap) {
  require_yield([](size_t bytes) { return map_anonymous(bytes) != nullptr; });
}

CASE(shadows, yield_to_a_new_thread, .modes = mode::lazy_remap) { require_yield(starts_thread_with_stack); }

CASE(shadows, yield_to_the_driver, .modes = mode::lazy_remap) {
  require_yield([](size_t bytes) {
    cl_mem buffer = device().buffer(bytes);
    device().fill(buffer, 3);
    return device().holds(buffer, 3);
  });
}

CASE(shadows, in_host_memory_end_with_a_limit_on_data, .modes = mode::lazy_remap) {
  if (!platform_is_pocl()) skip("the device may have memory of its own");
  Subject subject(shadow_bytes);
  subject.stir();
  const Counters before = Counters::now();
  REQUIRE_THAT(before.deferred, >, 0);
  const Cap cap(RLIMIT_DATA, status_bytes("VmData:") + 1024 * MiB);
  REQUIRE_THAT(before.since().evictions, ==, 1);
  subject.stir();
  REQUIRE_THAT(before.since().deferred, ==, 0);
  subject.check();
}

CASE(shadows, are_not_made_near_a_limit, .modes = mode::lazy_remap) {
  const Words words = mapped_words(shadow_bytes);
  cl_mem buffer = device().buffer(shadow_bytes);
  device().fill(buffer, 1);
  device().finish();
  const size_t before = status_bytes("VmSize:");
  const Cap cap(RLIMIT_AS, before + 2 * shadow_bytes);
  device().download(words, buffer);
  REQUIRE(holds(words, 1) && Counters::now().deferred == 0);
  REQUIRE_THAT(status_bytes("VmSize:"), <, before + 4 * MiB);
}

// Running out of memory, on the machine or in a cgroup, gives no error to wait for.
CASE(shadows, yield_before_memory_is_touched, .modes = mode::lazy_remap) {
  Subject subject(shadow_bytes);
  subject.stir();
  const size_t untouched = status_bytes("VmData:") - status_bytes("RssAnon:");
  const Counters before = Counters::now();
  REQUIRE_THAT(before.deferred, >, 0);
  if (!map_anonymous(status_bytes("MemTotal:", "/proc/meminfo") - untouched - 128 * MiB))
    skip("this system does not overcommit");
  REQUIRE_THAT(before.since().evictions, ==, 1);
  subject.check();
}

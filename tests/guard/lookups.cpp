// The ways to a function of libc's that go around the guards' exports, and the names that are not libc's.
#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>

#include <ctime>
#include <vector>

#include "guard/finder.h"
#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes once = mode::plain | mode::lazy_remap;
constexpr const char* forwarder = "libguard_forwarder.so";

// What the program and a library find, with and without a version.
template <class Function>
std::vector<Function> by_every_route(const char* name) {
  const Finder library;
  void* libc = dlopen("libc.so.6", RTLD_LAZY);
  const auto inner = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  std::vector<Function> found;
  for (void* scope : std::initializer_list<void*>{RTLD_DEFAULT, RTLD_NEXT, libc})
    for (void* address : {dlsym(scope, name), dlvsym(scope, name, "GLIBC_2.2.5"), inner(scope, name),
                          library.find(scope, name), library.find(scope, name, "GLIBC_2.2.5")})
      found.push_back(reinterpret_cast<Function>(address));
  REQUIRE(std::ranges::count(found, nullptr) == 0 && !dlerror());
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void write_by_every_route() {
  const Scene scene;
  const ScratchFile file;
  Word seed = 0;
  for (const auto write_at : by_every_route<decltype(&pwrite)>("pwrite"))
    REQUIRE(write_at(file.descriptor, scene.defer(++seed).data(), array_bytes, 0) == array_bytes &&
            holds(file.view, seed));
}

void unmap_by_every_route() {
  const Scene scene = scene_over(mapped_words(array_bytes));
  for (const auto unmap : by_every_route<decltype(&munmap)>("munmap")) {
    constexpr int read_write = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    REQUIRE(mmap(scene.words.data(), array_bytes, read_write, flags, -1, 0) == scene.words.data());
    scene.defer(1);
    const Counters before = Counters::now();
    REQUIRE(unmap(scene.words.data(), array_bytes) == 0);
    REQUIRE(mmap(scene.words.data(), array_bytes, read_write, flags ^ MAP_FIXED, -1, 0) == scene.words.data());
    fill(scene.words, 2);
    REQUIRE(scene.uploads_as(2) && before.since().faults == 0);
  }
}

}  // namespace

CASE(lookups, of_write, .modes = once) { write_by_every_route(); }
CASE(lookups, of_write_with_a_wrapper_behind, .modes = once, .preload_after = forwarder) {
  write_by_every_route();
}
CASE(lookups, of_write_with_a_wrapper_in_front, .modes = once, .preload_before = forwarder) {
  write_by_every_route();
}
CASE(lookups, of_write_with_a_second_gpuvm, .modes = mode::lazy_remap, .preload_after = "libgpuvm.so.0") {
  write_by_every_route();
}
CASE(lookups, of_munmap, .modes = once) { unmap_by_every_route(); }
CASE(lookups, of_munmap_with_a_wrapper_behind, .modes = once, .preload_after = forwarder) {
  unmap_by_every_route();
}

CASE(lookups, of_malloc_with_a_wrapper_behind, .modes = once, .preload_after = "libguard_locking_malloc.so") {
  Scene scene;
  void* libc = dlopen("libc.so.6", RTLD_LAZY);
  void* block = reinterpret_cast<decltype(&malloc)>(dlsym(libc, "malloc"))(array_bytes);
  scene.words = {static_cast<Word*>(block), array_words};
  scene.defer(1);
  reinterpret_cast<decltype(&free)>(dlsym(libc, "free"))(block);
  REQUIRE(holds(fill(heap_words(array_bytes), 2), 2) && Counters::now().faults == 0);
}

CASE(lookups, of_sigaction, .modes = once) {
  const Scene scene;
  struct sigaction action {};
  action.sa_sigaction = escape_from_fault;
  action.sa_flags = SA_SIGINFO;
  for (const auto change : by_every_route<decltype(&sigaction)>("sigaction")) {
    scene.defer(1);
    REQUIRE(change(SIGSEGV, &action, nullptr) == 0 && holds(scene.words, 1) && write_is_caught(bad_address));
  }
}

// A mask that went through the guard twice would look like a use of the stand-in signal.
CASE(lookups, by_a_wrapper_do_not_guard_twice, .modes = once, .preload_after = forwarder) {
  const Scene scene;
  const sigset_t segv = only(SIGSEGV);
  REQUIRE(sigprocmask(SIG_BLOCK, &segv, nullptr) == 0 && is_blocked(SIGSEGV) && holds(scene.defer(1), 1));
}

CASE(lookups, give_the_address_that_the_program_calls, .modes = once) {
  REQUIRE(by_every_route<decltype(&readlink)>("readlink") == std::vector{&readlink});
}

CASE(lookups, fail_as_they_would, .modes = once) {
  const Finder library;
  REQUIRE(!library.find(RTLD_NEXT, "find") && dlerror());
  REQUIRE(!library.find(RTLD_NEXT, "write", "GLIBC_2.0") && dlerror());
  void* libc = dlopen("libc.so.6", RTLD_LAZY);
  for (const char* name : {"openat2", "mseal"}) {
    REQUIRE(!dlsym(RTLD_DEFAULT, name) == !dlsym(libc, name));
    REQUIRE(!dlvsym(RTLD_DEFAULT, name, "GLIBC_2.43") == !dlsym(libc, name));
  }
}

CASE(lookups, leave_a_librarys_own_names_alone, .modes = once, .preload_after = "libguard_own_names.so") {
  REQUIRE(reinterpret_cast<bool (*)()>(dlsym(RTLD_DEFAULT, "uses_own_names"))());
}

static void write_without_versions(const Scene& scene, void* library) {
  const ScratchFile file;
  const auto by_call = reinterpret_cast<decltype(&write)>(dlsym(library, "by_call"));
  REQUIRE(by_call(file.descriptor, scene.defer(1).data(), array_bytes) == array_bytes && holds(file.view, 1));
  const auto by_table = *static_cast<decltype(&pwrite)*>(dlsym(library, "by_table"));
  REQUIRE(by_table(file.descriptor, scene.defer(2).data(), array_bytes, 0) == array_bytes &&
          holds(file.view, 2));
}

CASE(versions, none_in_a_library_from_the_start, .modes = once, .preload_after = "libguard_unversioned.so") {
  write_without_versions(Scene(), RTLD_DEFAULT);
}

CASE(versions, none_in_a_library_loaded_later, .modes = once) {
  const Scene scene;
  write_without_versions(scene, dlopen(build_path("lib/libguard_unversioned.so").c_str(), RTLD_NOW));
}

extern "C" decltype(posix_spawn) first_posix_spawn;
asm(".symver first_posix_spawn, posix_spawn@GLIBC_2.2.5");

CASE(versions, old_posix_spawn_falls_back_to_the_shell, .modes = once) {
  const int script = memfd_create("script", 0);
  REQUIRE(write(script, "true\n", 5) == 5);
  std::string path = "/proc/self/fd/" + std::to_string(script);
  char* const arguments[] = {path.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, path.c_str(), nullptr, nullptr, arguments, environ) != 0);
  REQUIRE(first_posix_spawn(&child, path.c_str(), nullptr, nullptr, arguments, environ) == 0);
  require_success(child);
}

extern "C" int first_timer_create(clockid_t, sigevent*, int*);
extern "C" int first_timer_gettime(int, itimerspec*);
extern "C" int first_sched_getaffinity(pid_t, cpu_set_t*);
asm(".symver first_timer_create, timer_create@GLIBC_2.2.5");
asm(".symver first_timer_gettime, timer_gettime@GLIBC_2.2.5");
asm(".symver first_sched_getaffinity, sched_getaffinity@GLIBC_2.3.3");

CASE(versions, old_ones_keep_their_arguments, .modes = once) {
  const Scene scene;
  int timers[2] = {0, 7};
  REQUIRE(first_timer_create(CLOCK_MONOTONIC, nullptr, timers) == 0 && timers[1] == 7);
  REQUIRE(first_timer_gettime(timers[0], inside<itimerspec>(scene.defer(1))) == 0);
  auto* processors = inside<cpu_set_t>(scene.defer(2));
  REQUIRE(first_sched_getaffinity(0, processors) == 0 && CPU_ISSET(sched_getcpu(), processors));
}

CASE(versions, that_a_newer_libc_has, .modes = once) {
  const auto get_attributes =
      reinterpret_cast<int (*)(pid_t, void*, unsigned, unsigned)>(dlsym(RTLD_DEFAULT, "sched_getattr"));
  const auto spawn = reinterpret_cast<decltype(&posix_spawnp)>(dlsym(RTLD_DEFAULT, "pidfd_spawnp"));
  if (!spawn) skip("libc is older than 2.39");
  const Scene scene;
  char name[] = "true";
  char* const arguments[] = {name, nullptr};
  const int error = spawn(inside<int>(scene.defer(1)), name, nullptr, nullptr, arguments, environ);
  REQUIRE(error == 0 || error == ENOSYS);
  REQUIRE(!get_attributes || get_attributes(0, inside<char>(scene.defer(2)), 48, 0) == 0);
}

// Arrays that become stacks.
#include <pthread.h>
#include <ucontext.h>

#include "guard/fixtures.h"

using namespace support;

namespace {

const Scene* current;

// The second call would take a signal on a protected stack if the first had been deferred.
[[gnu::noinline]] void use_local_array(bool download) {
  std::array<Word, words_in(512 * KiB)> local;
  if (download)
    current->produce(local, 1);
  else
    REQUIRE(holds(fill(local, 2), 2));
}

void use_stack() {
  use_local_array(true);
  use_local_array(false);
}

void read_result(int, siginfo_t*, void*) { REQUIRE(current->words[middle] == pattern(middle, 1)); }

}  // namespace

CASE(stacks, of_a_thread) {
  const Scene scene;
  current = &scene;
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstack(&attributes, scene.defer(1).data(), array_bytes) == 0);
  REQUIRE(pthread_create(
              &thread, &attributes, [](void*) -> void* { return use_stack(), nullptr; }, nullptr) == 0);
  REQUIRE(pthread_join(thread, nullptr) == 0);
}

CASE(stacks, of_a_context) {
  const Scene scene;
  current = &scene;
  ucontext_t back, fibre;
  getcontext(&fibre);
  fibre.uc_stack = {scene.defer(1).data(), 0, array_bytes};
  fibre.uc_link = &back;
  void (*const body)(int, int, int, int, int, int, int, int) = [](int first, int, int, int fourth, int, int,
                                                                  int, int last) {
    REQUIRE(first == 1 && fourth == 4 && last == 8);
    use_stack();
  };
  makecontext(&fibre, reinterpret_cast<void (*)()>(body), 8, 1, 2, 3, 4, 5, 6, 7, 8);
  REQUIRE(swapcontext(&back, &fibre) == 0);
}

CASE(stacks, switched_by_hand, .modes = ~mode::auto_gpu) {
  const Scene scene;
  current = &scene;
  for (const Words stack : {heap_words(array_bytes), mapped_words(array_bytes)}) {
    static ucontext_t back, fibre;
    volatile bool done = false;
    getcontext(&back);
    if (done) continue;
    done = true;
    getcontext(&fibre);
    fibre.uc_mcontext.gregs[REG_RSP] = reinterpret_cast<greg_t>(stack.data() + array_words - 2);
    fibre.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(+[] { use_stack(), setcontext(&back); });
    setcontext(&fibre);
  }
}

CASE(stacks, of_signal_handlers) {
  const Scene scene, stack(static_cast<const Device&>(scene));
  current = &scene;
  const stack_t alternate{stack.defer(2).data(), 0, array_bytes};
  REQUIRE(sigaltstack(&alternate, nullptr) == 0);
  require_passed_through(stack, 3);
  install(SIGUSR1, read_result, SA_ONSTACK);
  scene.defer(1);
  REQUIRE(raise(SIGUSR1) == 0);
}

CASE(stacks, mapped_as_such, .modes = ~mode::auto_gpu) {
  void* stack =
      mmap(nullptr, array_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  require_passed_through(scene_over({static_cast<Word*>(stack), array_words}), 1);
}

// A fault writes to no stack of the program's, while the program's own handlers get the stacks they asked for.
#include <alloca.h>
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "guard/fixtures.h"

extern "C" [[noreturn]] void __longjmp_chk(sigjmp_buf, int) noexcept;

using namespace support;

namespace {

constexpr Modes one_mode = mode::plain | mode::lazy_remap;
constexpr int auto_disarm = static_cast<int>(1U << 31);

Words result;
volatile Word seen;

void read_result() { seen = result[middle]; }

// A stack with a pattern below it.
struct Fenced {
  explicit Fenced(size_t bytes) : stack{below.data() + below.size(), 0, bytes} {}

  bool is_intact() const { return holds(below, 9); }
  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(stack.ss_sp) < stack.ss_size;
  }

  Words below = fill(mapped_words(128 * KiB).first(words_in(32 * KiB)), 9);
  stack_t stack;
};

void run_as_fibre(const Fenced& fenced, void (*body)()) {
  ucontext_t back, fibre;
  getcontext(&fibre);
  fibre.uc_stack = fenced.stack;
  fibre.uc_link = &back;
  makecontext(&fibre, body, 0);
  REQUIRE(swapcontext(&back, &fibre) == 0 && fenced.is_intact());
}

// With no call of libc's.
bool reads_on(const Fenced& fenced) {
  Word word = 0;
  asm volatile("xchg %1, %%rsp; mov (%2), %0; xchg %1, %%rsp"
               : "=&r"(word)
               : "r"(static_cast<char*>(fenced.stack.ss_sp) + fenced.stack.ss_size), "r"(&result[middle])
               : "memory");
  return word == pattern(middle, 1) && fenced.is_intact();
}

stack_t current_stack() {
  stack_t stack{};
  REQUIRE(sigaltstack(nullptr, &stack) == 0);
  return stack;
}

void require_fault() { REQUIRE_IF_LAZY(Counters::now().faults, >, 0); }

}  // namespace

CASE(fault_stacks, spare_a_small_fibre, .modes = one_mode | mode::lazy_stop) {
  result = Scene().defer(1);
  std::thread([] { run_as_fibre(Fenced(KiB), read_result); }).join();
  REQUIRE(seen == pattern(middle, 1));
  require_fault();
}

CASE(fault_stacks, spare_a_stack_switched_by_hand, .modes = one_mode) {
  const Scene scene;
  const Fenced fenced(256);
  result = scene.defer(1);
  REQUIRE(reads_on(fenced));
  scene.defer(1);
  std::thread([&] { REQUIRE(reads_on(fenced)); }).join();
  require_fault();
}

CASE(fault_stacks, serve_threads_from_before_opencl, .modes = one_mode) {
  static sem_t go;
  static int asleep = 0;
  static std::atomic<bool> over;
  const Fenced fenced(256), freed(32 * KiB);
  sem_init(&go, 0, 0);
  std::thread sleeping([&] {
    const timespec never{INT32_MAX, 0};
    REQUIRE(sigaltstack(&freed.stack, nullptr) == 0 && munmap(freed.stack.ss_sp, freed.stack.ss_size) == 0);
    announce_thread(asleep);
    REQUIRE(sem_timedwait(&go, &never) == 0 && reads_on(fenced) && current_stack().ss_sp == freed.stack.ss_sp);
  });
  std::thread running([fibre = Fenced(KiB)] {
    while (!over) sched_yield();
    run_as_fibre(fibre, read_result);
  });
  await_sleep(await_flag(asleep));
  const Scene scene;
  result = scene.defer(1);
  sem_post(&go);
  sleeping.join();
  scene.defer(2);
  over = true;
  running.join();
  REQUIRE(seen == pattern(middle, 2));
  require_fault();
}

CASE(fault_stacks, of_ended_threads_are_used_again, .modes = one_mode) {
  Scene().defer(1);
  const auto start_some = [] {
    for (int count = 0; count < 200; ++count) std::thread([] {}).join();
    return status_bytes("VmSize:");
  };
  const size_t before = start_some();
  REQUIRE_THAT(start_some(), <, before + 8 * MiB);
}

CASE(fault_stacks, serve_the_guards_too, .modes = one_mode) {
  static const ScratchFile file;
  const Scene scene;
  result = scene.defer(1);
  free(fill(heap_words(64), write(file.descriptor, "", 0)).data());  // the loader binds these on a large stack
  run_as_fibre(Fenced(KiB), [] { seen = write(file.descriptor, result.data(), array_bytes); });
  REQUIRE(seen == array_bytes && holds(file.view, 1));
  scene.defer(2);
  run_as_fibre(Fenced(KiB), [] { free(result.data()); });
}

CASE(fault_stacks, spare_an_alternate_stack_that_is_in_other_use, .modes = one_mode) {
  const Words memory = heap_words(32 * KiB);
  const stack_t stack{memory.data(), 0, memory.size_bytes()};
  REQUIRE(sigaltstack(&stack, nullptr) == 0);
  fill(memory, 9);
  const Scene scene;
  const auto touch = [&] {
    REQUIRE(sigaltstack(&stack, nullptr) == 0 && holds(scene.defer(1), 1) && holds(memory, 9));
  };
  touch();
  std::thread(touch).join();
  require_fault();
}

CASE(fault_stacks, spare_an_alternate_stack_that_is_nearly_full, .modes = one_mode) {
  static const Fenced fenced(32 * KiB);
  const Scene scene;
  REQUIRE(sigaltstack(&fenced.stack, nullptr) == 0);
  for (const int signal : {SIGUSR1, SIGSEGV}) {
    result = scene.defer(signal);
    install(
        signal,
        [](int, siginfo_t*, void*) {
          const auto* frame = static_cast<char*>(__builtin_frame_address(0));
          REQUIRE(fenced.contains(frame));
          auto* local =
              static_cast<volatile Word*>(alloca(frame - static_cast<char*>(fenced.stack.ss_sp) - 512));
          *local = result[middle];
          seen = *local;
        },
        SA_ONSTACK);
    REQUIRE(raise(signal) == 0 && seen == pattern(middle, signal) && fenced.is_intact());
  }
  require_fault();
}

CASE(alternate_stacks, behave_as_linuxs, .modes = one_mode) {
  static const Fenced fenced(64 * KiB);
  static int flags;
  static std::atomic<int> calls;
  REQUIRE(holds(Scene().defer(1), 1));
  std::thread([] {
    const stack_t tiny{fenced.stack.ss_sp, 0, 100}, odd{fenced.stack.ss_sp, 64, 64 * KiB},
        off{nullptr, SS_DISABLE, 0};
    REQUIRE(current_stack().ss_flags == SS_DISABLE && !current_stack().ss_sp);
    REQUIRE(sigaltstack(&tiny, nullptr) == -1 && errno == ENOMEM);
    REQUIRE(sigaltstack(&odd, nullptr) == -1 && errno == EINVAL);
    const auto check = [](int, siginfo_t* info, void* context) {
      const bool is_on = flags != SS_DISABLE;
      REQUIRE(fenced.contains(&info) == is_on && fenced.contains(info) == is_on && info->si_pid == getpid());
      REQUIRE(static_cast<ucontext_t*>(context)->uc_stack.ss_sp == (is_on ? fenced.stack.ss_sp : nullptr) ||
              flags == auto_disarm);
      REQUIRE_THAT(current_stack().ss_flags, ==, flags ? SS_DISABLE : SS_ONSTACK);
      REQUIRE(flags || (sigaltstack(&fenced.stack, nullptr) == -1 && errno == EPERM));
      ++calls;
    };
    install(SIGUSR1, check, SA_ONSTACK), install(SIGUSR2, check, SA_ONSTACK);
    for (const int each : {0, auto_disarm, static_cast<int>(SS_DISABLE)}) {
      const stack_t stack{fenced.stack.ss_sp, flags = each, fenced.stack.ss_size};
      REQUIRE(sigaltstack(each == SS_DISABLE ? &off : &stack, nullptr) == 0);
      // Linux stacks their frames.
      change_mask(SIG_BLOCK, all_signals());
      raise(SIGUSR1), raise(SIGUSR2);
      change_mask(SIG_UNBLOCK, all_signals());
      REQUIRE(calls.exchange(0) == 2 && current_stack().ss_flags == each);
    }
  }).join();
}

CASE(alternate_stacks, keep_the_vector_registers, .modes = one_mode) {
  const Fenced fenced(32 * KiB);
  REQUIRE(holds(Scene().defer(1), 1) && sigaltstack(&fenced.stack, nullptr) == 0);
  result = Scene().defer(1);
  install(
      SIGTRAP, [](int, siginfo_t*, void*) { read_result(); }, SA_ONSTACK);
  double value = 1.5;
  asm volatile("int3" : "+x"(value) : : "memory");
  REQUIRE(value == 1.5 && seen == pattern(middle, 1));
}

CASE(alternate_stacks, can_be_left_by_a_fortified_jump, .modes = one_mode) {
  std::array<char, 64 * KiB> above{};
  const stack_t stack{above.data(), 0, above.size()};
  REQUIRE(holds(Scene().defer(1), 1) && sigaltstack(&stack, nullptr) == 0);
  install(
      SIGSEGV, [](int, siginfo_t* info, void*) { caught_address = info->si_addr, __longjmp_chk(escape, 1); },
      SA_ONSTACK);
  REQUIRE(write_is_caught(bad_address) && write_is_caught(bad_address));
}

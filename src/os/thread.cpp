#include "os/thread.h"

#include <pthread.h>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <ctime>

#include "os/known_threads.h"
#include "os/signals.h"
#include "os/symbols.h"

namespace gpuvm::os {
namespace {

// The low half counts gpuvm's threads, never too many; the high half counts the changes.
constinit std::atomic<uint64_t> own_threads = 0;
constexpr uint64_t one_change = uint64_t{1} << 32;

constinit uint64_t processors_at_load[16]{};

uint64_t in_ns(const timespec& time) { return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec; }

bool processors_are_noted() { return true; }

// OpenMP binds the main thread in a constructor that runs before gpuvm's. A resolver runs before any, and may
// call nothing.
extern "C" [[gnu::no_sanitize("address", "thread", "undefined")]] auto gpuvm_note_processors() -> bool (*)() {
  long result = SYS_sched_getaffinity;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(0), "S"(sizeof processors_at_load), "d"(processors_at_load)
               : "rcx", "r11", "memory");
  return processors_are_noted;
}
[[gnu::ifunc("gpuvm_note_processors")]] bool knows_processors_at_load();

void* begin_thread(void* opaque) {
  auto& thread = *static_cast<Thread*>(opaque);
  // Its creator may be in a signal handler. Blocking the stand-in leaves a sent SIGSEGV to the program.
  change_mask(SIG_SETMASK, ~HandlersPostponed::deliverable | stand_in_bit);
  sys(SYS_prctl, PR_SET_NAME, thread.name);
  known_threads.insert(thread_id());
  own_threads += one_change + 1;
  thread.body(thread);
  own_threads += one_change - 1;
  return nullptr;
}

// Not the guard in this library: a sanitizer that stands in front of it must know of every thread.
auto thread_creator() { return reinterpret_cast<decltype(&pthread_create)>(first_symbol("pthread_create")); }

}  // namespace

pid_t thread_id() { return static_cast<pid_t>(sys(SYS_gettid)); }

Processors Processors::allowed() {
  Processors set;
  sys(SYS_sched_getaffinity, 0, sizeof set.bits_, set.bits_.data());
  return set;
}

Processors Processors::of_process() {
  Processors set = allowed();
  for (size_t word = 0; word < set.bits_.size() && knows_processors_at_load(); ++word)
    set.bits_[word] |= processors_at_load[word];
  return set;
}

Processors Processors::current() {
  Processors set;
  unsigned number = 0;
  if (sys(SYS_getcpu, &number, 0, 0) == 0 && number / 64 < set.bits_.size())
    set.bits_[number / 64] = uint64_t{1} << number % 64;
  return set;
}

Processors Processors::without(const Processors& other) const {
  Processors rest;
  for (size_t word = 0; word < bits_.size(); ++word) rest.bits_[word] = bits_[word] & ~other.bits_[word];
  return rest;
}

unsigned Processors::count() const {
  unsigned total = 0;
  for (const uint64_t word : bits_) total += std::popcount(word);
  return total;
}

bool Processors::confine(pid_t thread) const {
  return sys(SYS_sched_setaffinity, thread, sizeof bits_, bits_.data()) == 0;
}

uint64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return in_ns(time);
}

clockid_t clock_of(pid_t thread) {
  constexpr unsigned per_thread = 4, scheduled = 2;
  return static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | per_thread | scheduled);
}

uint64_t running_time_ns(pid_t thread) {
  timespec time{};
  sys(SYS_clock_gettime, clock_of(thread), &time);
  return in_ns(time);
}

void pause_after(unsigned attempt) {
  const timespec length{0, 100'000L << std::min(attempt, 12U)};
  sys(SYS_nanosleep, &length, nullptr);
}

// Opens no descriptor, which at a random moment could take the number that the program expects next.
bool only_own_threads_live() {
  char letter = 0;
  if (sys(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &letter, 1) != -ENOENT) return false;
  const uint64_t own = own_threads;
  constexpr unsigned dots_and_main_thread = 3;
  struct stat tasks {};
  return sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && own == own_threads &&
         tasks.st_nlink == own % one_change + dots_and_main_thread;
}

bool start(Thread& thread) {
  // The thread inherits this mask, and could take a pending signal before its first instruction.
  const HandlersPostponed postponed;
  const SignalSet before = change_mask(SIG_BLOCK, ~HandlersPostponed::deliverable | stand_in_bit);
  pthread_t handle;
  const bool started = thread_creator()(&handle, nullptr, begin_thread, &thread) == 0;
  change_mask(SIG_SETMASK, before);
  if (started) pthread_detach(handle);
  return started;
}

}  // namespace gpuvm::os

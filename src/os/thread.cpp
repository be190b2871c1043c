#include "os/thread.h"

#include <pthread.h>

#include <sys/prctl.h>

#include <dlfcn.h>
#include <algorithm>
#include <bit>
#include <ctime>

#include "os/signals.h"
#include "os/symbols.h"

namespace gpuvm::os {
namespace {

void* begin_thread(void* opaque) {
  auto& thread = *static_cast<Thread*>(opaque);
  // Its creator may be in a signal handler. Blocking the stand-in leaves a sent SIGSEGV to the program.
  change_mask(SIG_SETMASK, ~SignalsBlocked::deliverable | stand_in_bit);
  sys(SYS_prctl, PR_SET_NAME, thread.name);
  thread.body(thread);
  return nullptr;
}

// Not the guard in this library: a sanitizer that stands in front of it must know of every thread.
auto thread_creator() {
  static constinit std::atomic<void*> found;
  if (!found) found = real_dlsym()(RTLD_DEFAULT, "pthread_create");
  return reinterpret_cast<decltype(&pthread_create)>(found.load());
}

}  // namespace

pid_t thread_id() { return static_cast<pid_t>(sys(SYS_gettid)); }

unsigned processor_count() { return std::max(Processors::allowed().count(), 1U); }

Processors Processors::allowed() {
  Processors set;
  sys(SYS_sched_getaffinity, 0, sizeof set.bits_, set.bits_.data());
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
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

void pause_after(unsigned attempt) {
  const timespec length{0, 100'000L << std::min(attempt, 12U)};
  sys(SYS_nanosleep, &length, nullptr);
}

bool start(Thread& thread) {
  // The thread inherits this mask, and could take a pending signal before its first instruction.
  const SignalsBlocked blocked;
  const SignalSet before = change_mask(SIG_BLOCK, stand_in_bit);
  pthread_t handle;
  const bool started = thread_creator()(&handle, nullptr, begin_thread, &thread) == 0;
  change_mask(SIG_SETMASK, before);
  if (started) pthread_detach(handle);
  return started;
}

}  // namespace gpuvm::os

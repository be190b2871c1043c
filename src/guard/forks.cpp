// The ways to copy a process that skip the handlers of pthread_atfork.
#include "guard/forks.h"

#include <linux/sched.h>
#include <pthread.h>

#include <cerrno>

#include "guard/buffers.h"
#include "guard/stacks.h"
#include "memory/lifecycle.h"
#include "memory/step_down.h"
#include "os/sandbox.h"
#include "os/thread.h"
#include "signals/program_segv.h"

namespace gpuvm::guard {
namespace {

// A child that shares the memory of this thread may be running in its place.
constinit thread_local bool has_shared_memory = false;

void note_new_process() {
  has_shared_memory = false;
  ThreadRanges::keep_only_mine();
  program_segv::after_fork_in_child();
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(nullptr, nullptr, note_new_process); }

void begin_child() {
  note_new_process();
  after_fork_in_child();
}

Word copy_process(Call& call) {
  before_fork();
  const Word child = call.forward();
  const int program_errno = errno;
  if (as_int(child) == 0)
    begin_child();
  else
    after_fork_in_parent();
  errno = program_errno;
  return child;
}

Word share_memory(Call& call, Word flags) {
  if (!runtime_in_use || flags & CLONE_VFORK) return note_shared_memory(flags), call.forward();
  const UnseenCalls unseen;
  note_shared_memory(flags);
  return call.forward();
}

// clone(function, stack, flags, argument, ...)
Word clone_with_function(Call& call) {
  if (!call.a || !call.b) return call.forward();
  exclude_stack_below(call.b);
  if (call.c & (CLONE_PARENT_SETTID | CLONE_PIDFD)) Buffers::keep(call.e, sizeof(pid_t));
  if (call.c & (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID)) Buffers::keep(call.g, sizeof(pid_t));
  if (call.c & CLONE_VM) return share_memory(call, call.c);
  int (*const start)(const Call*) = [](const Call* copied) {
    begin_child();
    return reinterpret_cast<int (*)(Word)>(copied->a)(copied->d);
  };
  Call diverted = call;
  diverted.a = reinterpret_cast<Word>(start);
  diverted.d = address_of(&call);
  return copy_process(diverted);
}

Word clone_by_flags(Call& call) { return call.a & CLONE_VM ? share_memory(call, call.a) : copy_process(call); }

Word clone_by_structure(Call& call) {
  Buffers held(call);
  held.in(call.a, call.b);
  const auto* flags = held.peek<const uint64_t>(call.a);
  if (!flags) return call.forward();
  return *flags & CLONE_VM ? share_memory(call, *flags) : copy_process(call);
}

}  // namespace

// A thread can be found and armed later, but not a process.
void note_shared_memory(Word flags) {
  if (!(flags & CLONE_VM) || flags & CLONE_THREAD) return;
  has_shared_memory = true;
  if (!(flags & CLONE_VFORK) && !DriverScope::active())
    step_down(Level::staged, "the program shares its memory with another process",
              "Let it use threads instead.");
}

// libc makes the number of a thread's clock from the id that it has noted, which in such a child is the
// parent's.
bool is_vfork_child() {
  clockid_t clock = 0;
  return has_shared_memory && !os::sandboxed && pthread_getcpuclockid(pthread_self(), &clock) == 0 &&
         ~(clock >> 3) != os::thread_id();
}

// contexts.S calls these, then jumps to the function that they return.
GPUVM_SYMBOL(next_vfork, "vfork", no_number, nullptr);

extern "C" Function gpuvm_before_vfork() {
  has_shared_memory = true;
  return next_vfork.next();
}
extern "C" Function gpuvm_before___vfork() { return gpuvm_before_vfork(); }

GUARD_FUNCTION(_Fork, copy_process);
GUARD_NUMBER(fork, copy_process);
GUARD_FUNCTION(clone, clone_with_function);
GUARD_FUNCTION(__clone, clone_with_function);
GUARD_NUMBER(clone, clone_by_flags);
GUARD_NUMBER(clone3, clone_by_structure);

}  // namespace gpuvm::guard

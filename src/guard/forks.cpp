// The ways to copy a process that skip the handlers of pthread_atfork.
#include "guard/forks.h"

#include <linux/sched.h>
#include <pthread.h>

#include <cerrno>

#include "guard/buffers.h"
#include "guard/stacks.h"
#include "memory/lifecycle.h"
#include "signals/program_segv.h"

namespace gpuvm::guard {
namespace {

constinit std::atomic<long> own_process = 0;

void note_new_process() {
  own_process = os::sys(SYS_getpid);
  ThreadRanges::keep_only_mine();
  program_segv::after_fork_in_child();
}

[[gnu::constructor]] void watch_forks() {
  own_process = os::sys(SYS_getpid);
  pthread_atfork(nullptr, nullptr, note_new_process);
}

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

// clone(function, stack, flags, argument, ...)
Word clone_with_function(Call& call) {
  if (!call.a || !call.b) return call.forward();
  exclude_stack_below(call.b);
  if (call.c & CLONE_VM) return call.forward();
  int (*const start)(const Call*) = [](const Call* copied) {
    begin_child();
    return reinterpret_cast<int (*)(Word)>(copied->a)(copied->d);
  };
  Call diverted = call;
  diverted.a = reinterpret_cast<Word>(start);
  diverted.d = address_of(&call);
  return copy_process(diverted);
}

Word clone_by_flags(Call& call) { return call.a & CLONE_VM ? call.forward() : copy_process(call); }

Word clone_by_structure(Call& call) {
  Buffers held(call);
  held.in(call.a, call.b);
  const auto* flags = held.peek<const uint64_t>(call.a);
  return !flags || *flags & CLONE_VM ? call.forward() : copy_process(call);
}

}  // namespace

bool is_vfork_child() { return own_process != 0 && own_process != os::sys(SYS_getpid); }

// contexts.S calls these, then jumps to the function that they return. A ThreadRanges that the child took
// for this thread would bear the child's id, and be given away when that ends.
GPUVM_SYMBOL(next_vfork, "vfork", no_number, nullptr);

extern "C" Function gpuvm_before_vfork() {
  ThreadRanges::mine();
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

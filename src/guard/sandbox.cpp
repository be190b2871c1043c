// Calls by which a program has its system calls filtered, or its memory read from outside.
#include "os/sandbox.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "guard/buffers.h"
#include "memory/host_room.h"
#include "memory/housekeeper.h"
#include "memory/step_down.h"
#include "os/launcher.h"
#include "os/thread.h"
#include "signals/program_segv.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

// Dispatch has stopped, but another thread may be on its way into the handler.
void give_back_sigsys() {
  if (!program_segv::is_in_front(SIGSYS)) return;
  os::pause_after(5);
  program_segv::withdraw(SIGSYS);
}

// A thread has one setting. Without gpuvm's, there is nothing to turn off.
Word control_dispatch(Call& call) {
  if (call.b == PR_SYS_DISPATCH_OFF && !(call.c | call.d | call.e) && trapping::is_armed) return 0;
  if (call.b != PR_SYS_DISPATCH_OFF) {
    step_down(Level::staged, "the program traps its own system calls", "Turn that off, if it can be.");
    give_back_sigsys();
    trapping::disarm();
    Buffers::keep(call.e, 1);
  }
  return call.forward();
}

// Beforehand, as the filter may forbid all that a fetch needs.
void prepare_for_filter() {
  if (os::sandboxed) return;
  step_down(Level::untouched, "the program filters its system calls",
            "Turn its sandbox off, or apply the filter before it starts.");
  if (yieldable_bytes() != 0) yield_host_memory();
  if (!runtime_in_use) program_segv::withdraw();
  give_back_sigsys();
  os::sandboxed = true;
}

// Another process meets a protected page with no fault that gpuvm could serve. Under Yama, MPI invites its
// peers even where there are none.
void prepare_for_tracer() {
  if (!DriverScope::active() && !os::opens_known_transport)
    step_down(Level::pinned, "the program lets another process read its memory",
              "Turn its crash reporter or tracer off.");
}

// Libraries try what Linux supports with arguments that must fail.
void set_filter(Buffers& call, Word operation, Word flags, Word argument) {
  if (as_int(operation) == SECCOMP_SET_MODE_STRICT && as_int(flags) == 0) prepare_for_filter();
  if (as_int(operation) == SECCOMP_SET_MODE_FILTER && argument) {
    if (flags & SECCOMP_FILTER_FLAG_TSYNC) stop_housekeeper();
    prepare_for_filter();
  }
  call.unsized(argument);
}

void control_process(Buffers& call, int option, Word first, Word second) {
  if (option == PR_SET_SECCOMP && (first == SECCOMP_MODE_STRICT || second)) prepare_for_filter();
  if (option == PR_SET_PTRACER && first) prepare_for_tracer();
  call.unsized(first);
}

}  // namespace

NUMBER(seccomp, set_filter(*this, a, b, c));
GPUVM_RULES(prctl, control_process(*this, as_int(a), b, c))

static Word control(Call& call) {
  return as_int(call.a) == PR_SET_SYSCALL_USER_DISPATCH ? control_dispatch(call)
                                                        : with_buffers_held<Rules_prctl>(call);
}

GUARD_BOTH(prctl, control);
BOTH(ptrace, if (as_int(a) == PTRACE_TRACEME) prepare_for_tracer(); unsized(d));

}  // namespace gpuvm::guard

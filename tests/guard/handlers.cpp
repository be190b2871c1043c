// The program's own SIGSEGV handlers, and its real crashes.
#include <execinfo.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <atomic>
#include <thread>

#include "guard/fixtures.h"

extern "C" {
int __sigaction(int, const struct sigaction*, struct sigaction*);
sighandler_t bsd_signal(int, sighandler_t) noexcept;
}

using namespace support;

namespace {

Words result;
std::atomic<int> calls;
struct sigaction earlier;

void jump_out(int) {
  caught_address = bad_address;
  siglongjmp(escape, 1);
}

void count_call(int, siginfo_t*, void*) { ++calls; }

struct sigaction current_action() {
  struct sigaction action {};
  REQUIRE(sigaction(SIGSEGV, nullptr, &action) == 0);
  return action;
}

// From here on gpuvm's handler is in front.
Scene after_a_fault() {
  const Scene scene;
  REQUIRE(holds(scene.defer(1), 1));
  result = scene.defer(2);
  return scene;
}

[[gnu::noinline]] int recurse(volatile int* depth) {
  volatile int next = *depth + 1;
  return next < 0 ? 0 : recurse(&next) + next;
}

}  // namespace

CASE(handlers, installed_early) {
  const Scene scene;
  install(SIGSEGV, escape_from_fault);
  REQUIRE(holds(scene.defer(1), 1) && current_action().sa_sigaction == escape_from_fault);
  REQUIRE(write_is_caught(bad_address) && write_is_caught(bad_address) && holds(scene.defer(2), 2));
}

CASE(handlers, left_by_longjmp_before_opencl) {
  install(SIGSEGV, escape_from_fault);
  if (!sigsetjmp(escape, 0)) *bad_address = 0;
  after_a_fault();
  REQUIRE(is_blocked(SIGSEGV));
}

CASE(handlers, installed_late_under_every_name) {
  const Scene scene = after_a_fault();
  for (const auto set : {signal, bsd_signal, ssignal, sysv_signal, __sysv_signal, sigset}) {
    set(SIGSEGV, SIG_DFL);
    scene.defer(3);
    REQUIRE(set(SIGSEGV, jump_out) == SIG_DFL && current_action().sa_handler == jump_out);
    REQUIRE(holds(scene.words, 3) && write_is_caught(bad_address));
    const bool one_shot = set == sysv_signal || set == __sysv_signal;
    REQUIRE(current_action().sa_handler == (one_shot ? SIG_DFL : jump_out));
  }
}

CASE(handlers, installed_by_number) {
  after_a_fault();
  struct {
    Handler handler;
    unsigned long flags, restorer, mask;
  } action{};
  install(SIGSEGV, count_call);
  REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, nullptr, &action, 8) == 0 && action.handler == count_call);
  action.handler = escape_from_fault;
  REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, &action, nullptr, 8) == 0);
  REQUIRE(holds(result, 2) && write_is_caught(bad_address));
}

CASE(handlers, read_back_as_another_signals_would) {
  after_a_fault();
  struct sigaction segv {
  }, other{};
  for (const int signal : {SIGSEGV, SIGUSR1}) {
    install(signal, count_call, SA_NODEFER, true);
    REQUIRE(siginterrupt(signal, 0) == 0);
    REQUIRE(__sigaction(signal, nullptr, signal == SIGSEGV ? &segv : &other) == 0);
  }
  REQUIRE(segv.sa_sigaction == count_call && segv.sa_flags == other.sa_flags &&
          segv.sa_restorer == other.sa_restorer);
  for (int signal = 1; signal < 32; ++signal)
    for (const sigset_t* mask : {&segv.sa_mask, &other.sa_mask})
      REQUIRE_THAT(sigismember(mask, signal), ==, signal != SIGKILL && signal != SIGSTOP);
}

CASE(handlers, chained) {
  install(SIGSEGV, escape_from_fault);
  after_a_fault();
  install(SIGSEGV, escape_from_fault);
  earlier = install(SIGSEGV, [](int signal, siginfo_t* info, void* context) {
    ++calls;
    earlier.sa_sigaction(signal, info, context);
  });
  REQUIRE(holds(result, 2) && calls == 0 && write_is_caught(bad_address) && calls == 1);
}

CASE(handlers, one_shot_is_not_used_up_by_gpuvm, .dies_of = SIGSEGV) {
  after_a_fault();
  install(SIGSEGV, escape_from_fault, SA_RESETHAND);
  REQUIRE(holds(result, 2) && current_action().sa_sigaction == escape_from_fault &&
          write_is_caught(bad_address));
  write_is_caught(bad_address);
}

CASE(handlers, one_shot_may_put_back_another_while_a_second_thread_faults, .modes = mode::lazy_remap) {
  static std::thread second;
  static int faulting = 0;
  after_a_fault();
  install(
      SIGSEGV,
      [](int, siginfo_t*, void*) {
        second = std::thread([] {
          change_mask(SIG_UNBLOCK, only(SIGSEGV));
          announce_thread(faulting);
          REQUIRE(write_is_caught(bad_address));
        });
        await_sleep(await_flag(faulting));
        install(SIGSEGV, escape_from_fault);
      },
      SA_RESETHAND);
  raise(SIGSEGV);
  second.join();
}

CASE(handlers, of_other_signals_may_block_sigsegv_in_the_context, .modes = mode::lazy_remap) {
  after_a_fault();
  install(SIGUSR1, [](int, siginfo_t*, void* context) {
    sigaddset(&static_cast<ucontext_t*>(context)->uc_sigmask, SIGSEGV);
  });
  REQUIRE(raise(SIGUSR1) == 0 && holds(result, 2) && is_blocked(SIGSEGV));
}

CASE(handlers, ignoring_is_inherited_by_another_program, .modes = mode::lazy_remap, .says = "ignores SIGSEGV") {
  after_a_fault();
  signal(SIGSEGV, SIG_IGN);
  FILE* child = popen("kill -SEGV $$", "r");
  REQUIRE(pclose(child) == 0 && holds(result, 2));
}

CASE(handlers, read_a_result_under_their_own_mask) {
  const Scene scene = after_a_fault();
  for (const int flags : {0, SA_NODEFER}) {
    calls = flags == 0;
    scene.defer(2);
    install(
        SIGSEGV,
        [](int signal, siginfo_t* info, void* context) {
          REQUIRE(holds(result, 2) && is_blocked(SIGSEGV) == (calls == 1) && !is_blocked(SIGUSR1));
          escape_from_fault(signal, info, context);
        },
        flags);
    REQUIRE(write_is_caught(bad_address) && !is_blocked(SIGSEGV));
  }
}

CASE(handlers, edit_the_context) {
  after_a_fault();
  install(SIGSEGV, [](int, siginfo_t*, void* opaque) {
    auto* context = static_cast<ucontext_t*>(opaque);
    context->uc_mcontext.gregs[REG_RAX] = reinterpret_cast<greg_t>(&result[middle]);
    sigaddset(&context->uc_sigmask, SIGSEGV);
  });
  Word loaded = 0;
  asm volatile("movl (%%rax), %%eax" : "=a"(loaded) : "a"(bad_address) : "memory");
  REQUIRE(loaded == pattern(middle, 2) && is_blocked(SIGSEGV));
}

CASE(handlers, unwind_to_the_faulting_code) {
  after_a_fault();
  install(SIGSEGV, [](int signal, siginfo_t* info, void* context) {
    std::array<void*, 16> frames{};
    backtrace(frames.data(), frames.size());
    const greg_t fault = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
    REQUIRE(std::ranges::count(frames, reinterpret_cast<void*>(fault)) == 1);
    escape_from_fault(signal, info, context);
  });
  REQUIRE(write_is_caught(bad_address));
}

CASE(handlers, get_the_stack_that_they_asked_for) {
  after_a_fault();
  const stack_t alternate{mapped_words(64 * KiB).data(), 0, 64 * KiB};
  REQUIRE(sigaltstack(&alternate, nullptr) == 0);
  for (const int flags : {SA_ONSTACK, 0}) {
    install(
        SIGSEGV,
        [](int, siginfo_t*, void*) {
          stack_t now{};
          sigaltstack(nullptr, &now);
          calls = now.ss_flags;
        },
        flags);
    REQUIRE(raise(SIGSEGV) == 0 && calls == (flags ? SS_ONSTACK : 0));
  }
}

CASE(handlers, survive_a_stack_overflow) {
  after_a_fault();
  install(SIGSEGV, escape_from_fault, SA_ONSTACK);
  std::thread([] {
    const stack_t alternate{mapped_words(64 * KiB).data(), 0, 64 * KiB};
    volatile int depth = 0;
    REQUIRE(sigaltstack(&alternate, nullptr) == 0);
    if (!sigsetjmp(escape, 1)) recurse(&depth);
  }).join();
  REQUIRE(caught_address && holds(result, 2));
}

CASE(handlers, ignoring_hides_only_sent_signals) {
  after_a_fault();
  REQUIRE(sigignore(SIGSEGV) == 0 && current_action().sa_handler == SIG_IGN);
  REQUIRE(raise(SIGSEGV) == 0 && kill(getpid(), SIGSEGV) == 0 && holds(result, 2));
}

CASE(handlers, of_the_parent_outlive_a_vfork) {
  after_a_fault();
  install(SIGSEGV, escape_from_fault);
  // NOLINTBEGIN(clang-analyzer-unix.Vfork): Python's subprocess module does this.
  const pid_t child = vfork();
  if (child == 0) _exit(signal(SIGSEGV, SIG_DFL) == SIG_ERR || sighold(SIGSEGV) != 0);
  // NOLINTEND(clang-analyzer-unix.Vfork)
  require_success(child);
  REQUIRE(!is_blocked(SIGSEGV) && write_is_caught(bad_address) && holds(result, 2));
}

CASE(crashes, although_ignored, .dies_of = SIGSEGV) {
  after_a_fault();
  signal(SIGSEGV, SIG_IGN);
  *bad_address = 0;
}

CASE(crashes, while_blocked, .dies_of = SIGSEGV) {
  after_a_fault();
  install(SIGSEGV, escape_from_fault);
  change_mask(SIG_BLOCK, only(SIGSEGV));
  write_is_caught(bad_address);
}

CASE(crashes, inside_the_handler, .dies_of = SIGSEGV) {
  after_a_fault();
  install(SIGSEGV, [](int, siginfo_t*, void*) {
    REQUIRE(++calls == 1);
    *bad_address = 0;
  });
  *bad_address = 0;
}

CASE(crashes, by_kill, .dies_of = SIGSEGV) {
  after_a_fault();
  signal(SIGSEGV, SIG_DFL);
  kill(getpid(), SIGSEGV);
  sleep(10);
}

CASE(crashes, by_running_an_array, .dies_of = SIGSEGV) {
  after_a_fault();
  signal(SIGSEGV, SIG_DFL);
  reinterpret_cast<void (*)()> (&result[middle])();
}

// A tracer sees what a core dump would hold.
CASE(crashes, keep_their_address, .modes = ~mode::auto_gpu) {
  const pid_t child = fork();
  if (child == 0) {
    after_a_fault();
    signal(SIGSEGV, SIG_DFL);
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(skipped_status);
    *bad_address = 0;
  }
  int status = 0;
  siginfo_t last{};
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    REQUIRE(ptrace(PTRACE_GETSIGINFO, child, nullptr, &last) == 0);
    ptrace(PTRACE_CONT, child, nullptr, WSTOPSIG(status));
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == skipped_status) skip("ptrace is not allowed here");
  REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
  REQUIRE(last.si_addr == bad_address && last.si_code == SEGV_MAPERR);
}

CASE(handlers, of_a_timer_read_a_result_while_the_program_calls_the_driver) {
  static const Scene watched;
  static std::atomic<size_t> ticks;
  const Scene busy(watched.with_new_queue());
  watched.defer(1);
  install(SIGALRM, [](int, siginfo_t*, void*) {
    const size_t index = ++ticks * 70'001 % array_words;
    REQUIRE(watched.words[index] == pattern(index, 1));
  });
  while (ticks < 200) {
    ualarm(500, 500);
    // A GPU is through one round before the first tick.
    const size_t before = ticks;
    do {
      for (int launch = 0; launch < 10; ++launch) busy.fill(busy.data, 2);
      busy.download(busy.words, busy.data);
    } while (ticks == before);
    ualarm(0, 0);
    REQUIRE(holds(busy.words, 2));
    watched.download(watched.words, watched.data);
  }
}

// The guards add no system call to a program that uses no device, or that filters its own.
#include <aio.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr int read_write = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

char text[64];
iovec piece{text, sizeof text};
msghdr message{nullptr, 0, &piece, 1, nullptr, 0, 0};
sigset_t some_signals, old_signals;
struct sigaction action, old_action;

void ignore(int) {}
void use(long) {}

void transfer() {
  const auto ends = socket_pair(SOCK_DGRAM);
  static socklen_t size = sizeof text;
  use(write(ends[0], text, 1) + writev(ends[0], &piece, 1) + sendmsg(ends[0], &message, 0));
  use(read(ends[1], text, 1) + readv(ends[1], &piece, 1) + recvmsg(ends[1], &message, 0));
  getsockopt(ends[0], SOL_SOCKET, SO_TYPE, text, &size);
  setsockopt(ends[0], SOL_SOCKET, SO_LINGER, text, 8);
  ioctl(ends[0], _IOW('x', 1, text), text);
  process_vm_readv(getpid(), &piece, 1, &piece, 1, 0);
  for (const int end : ends) close(end);
}

void run_child(pid_t child) {
  static char name[] = "/none";
  static char* const arguments[] = {name, nullptr};
  if (child == 0) _exit(execv(name, arguments));
  waitpid(child, nullptr, 0);
}

struct Step {
  const char* name;
  void (*run)();
};

constexpr Step steps[] = {
    {"transfers", transfer},
    {"vectors on the heap", [] { use(writev(-1, std::vector(4, piece).data(), 4)); }},
    {"files",
     [] {
       close(open("/proc/self/maps", O_RDONLY));
       fclose(fopen("/dev/null", "r"));
     }},
    {"heap", [] { free(realloc(heap_words(8 * MiB).data(), 16 * MiB)); }},
    {"mappings",
     [] {
       auto* reserved = static_cast<char*>(mmap(nullptr, 8 * GiB, PROT_NONE, anonymous, -1, 0));
       mprotect(reserved + MiB, MiB, read_write);
       use(mmap(reserved + GiB, MiB, read_write, anonymous | MAP_FIXED, -1, 0) != MAP_FAILED);
       madvise(reserved + MiB, MiB, MADV_DONTNEED);
       mlock(reserved + MiB, 1);
       mremap(reserved + GiB, MiB, MiB / 2, 0);
       shmat(-1, reserved, SHM_REMAP);
       syscall(SYS_process_madvise, -1, &piece, 1, MADV_DONTFORK, 0);
       munmap(reserved, 8 * GiB);
     }},
    {"fork", [] { run_child(fork()); }},
    {"actions",
     [] {
       action.sa_handler = ignore;
       sigaction(SIGUSR1, &action, &old_action);
       signal(SIGSEGV, signal(SIGSEGV, ignore));
       raise(SIGUSR1);
     }},
    {"masks",
     [] {
       sigfillset(&some_signals);
       sigdelset(&some_signals, SIGSEGV);  // gpuvm needs its handler to keep that one pending
       sigdelset(&some_signals, SIGSTKFLT);
       sigprocmask(SIG_BLOCK, &some_signals, &old_signals);
       sigprocmask(SIG_SETMASK, &old_signals, nullptr);
       const timespec none{};
       ppoll(nullptr, 0, &none, &some_signals);
     }},
    {"signal stacks",
     [] {
       static char small[8 * KiB];
       stack_t stack{small, 0, sizeof small}, before{};
       sigaltstack(&stack, &before);
       sigaltstack(&before, nullptr);
     }},
    {"first thread", [] { std::thread([] {}).join(); }},
    {"threads",
     [] {
       for (int count = 0; count < 100; ++count) std::thread(transfer).join();
     }},
    {"exit", [] { exit(0); }},
};

// No kernel has this call. Its argument numbers the step that begins.
constexpr long marker = 500;

using Counts = std::map<unsigned long long, int>;  // by the call's number

// Waiting, and where Linux puts a thread's arena, differ from run to run. gpuvm looks at the inherited mask
// once, at a place where libc makes the same call.
bool may_differ(const user_regs_struct& call, const std::string& step) {
  return call.orig_rax == SYS_futex ||
         (call.orig_rax == SYS_munmap && step.find("thread") != std::string::npos) ||
         (call.orig_rax == SYS_rt_sigprocmask && step == "first thread");
}

// Of all the threads and children, for each step. Empty if tracing is not allowed.
std::vector<Counts> trace(const std::vector<std::string>& environment) {
  const std::string program = own_path();
  const pid_t first = fork();
  if (first == 0) {
    for (const std::string& setting : environment) putenv(const_cast<char*>(setting.c_str()));
    if (ptrace(PTRACE_TRACEME) == 0)
      execl(program.c_str(), program.c_str(), "--case", "system_calls.of_all_kinds/plain", nullptr);
    _exit(1);
  }
  std::vector<Counts> counts;
  int status = 0;
  if (waitpid(first, &status, 0) != first || !WIFSTOPPED(status)) return counts;
  ptrace(PTRACE_SETOPTIONS, first, 0,
         PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_EXITKILL);
  ptrace(PTRACE_SYSCALL, first, 0, 0);
  for (pid_t task; (task = waitpid(-1, &status, __WALL)) > 0;) {
    if (!WIFSTOPPED(status)) continue;
    user_regs_struct call{};
    ptrace(PTRACE_GETREGS, task, 0, &call);
    if (WSTOPSIG(status) == (SIGTRAP | 0x80) && call.rax == static_cast<unsigned long long>(-ENOSYS)) {
      if (call.orig_rax == marker)
        counts.resize(call.rdi + 1);
      else if (!counts.empty() && !may_differ(call, steps[counts.size() - 1].name))
        ++counts.back()[call.orig_rax];
    }
    ptrace(PTRACE_SYSCALL, task, 0, WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0);
  }
  return counts;
}

enum Verdict : unsigned { allow = SECCOMP_RET_ALLOW, deny = SECCOMP_RET_KILL_PROCESS };

// The listed calls get the verdict, and all others the opposite.
void filter(Verdict verdict, std::initializer_list<unsigned> numbers, bool all_threads = false) {
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned number : numbers) {
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1));
    code.push_back(BPF_STMT(BPF_RET, verdict));
  }
  code.push_back(BPF_STMT(BPF_RET, verdict == allow ? deny : allow));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (all_threads ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program)
                  : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
    skip("seccomp is not allowed here");
}

}  // namespace

CASE(system_calls, of_all_kinds, .modes = mode::plain) {
  for (size_t index = 0; index < std::size(steps); ++index) {
    syscall(marker, index);
    steps[index].run();
  }
}

TEST(system_calls, are_those_of_a_plain_run) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer makes calls of its own";
#endif
  const std::vector<Counts> plain = trace({}), guarded = trace(preloaded("auto"));
  if (plain.empty()) GTEST_SKIP() << "ptrace is not allowed here";
  ASSERT_EQ(plain.size(), std::size(steps));
  ASSERT_EQ(guarded.size(), std::size(steps));
  for (size_t index = 0; index < plain.size(); ++index)
    EXPECT_EQ(plain[index], guarded[index]) << steps[index].name;
}

CASE(system_calls, may_be_filtered_with_no_device, .modes = mode::plain | mode::lazy_remap) {
  const ScratchFile file;
  const std::vector<iovec> on_heap{piece};
  std::thread([] {}).join();
  filter(allow, {SYS_writev, SYS_write, SYS_exit_group});
  REQUIRE(writev(file.descriptor, on_heap.data(), 1) == sizeof text);
  syscall(SYS_exit_group, 0);
}

CASE(system_calls, may_be_filtered_after_a_download, .modes = mode::plain | mode::lazy_remap | mode::auto_gpu) {
  const Scene scene;
  const ScratchFile file;
  const std::vector<iovec> whole{{scene.defer(1).data(), array_bytes}};
  filter(allow, {SYS_writev, SYS_write, SYS_openat, SYS_exit_group});
  REQUIRE(open("/proc/self/maps", O_RDONLY) >= 0);
  REQUIRE(writev(file.descriptor, whole.data(), 1) == array_bytes && holds(file.view, 1) &&
          holds(scene.words, 1));
  syscall(SYS_exit_group, 0);
}

CASE(system_calls, may_be_filtered_until_the_exit, .modes = mode::lazy_remap) {
  const Scene scene;
  REQUIRE(atexit([] { syscall(SYS_exit_group, 0); }) == 0);  // runs after gpuvm's, and before the driver's
  scene.defer(1);
  filter(allow, {SYS_write, SYS_exit_group});
  exit(1);
}

CASE(system_calls, may_be_filtered_in_all_threads, .modes = mode::plain | mode::lazy_remap) {
  const Scene scene;
  scene.defer(1);
  filter(deny, {SYS_readlinkat, SYS_nanosleep, SYS_mremap}, true);
  poll(nullptr, 0, 250);  // longer than gpuvm's timer sleeps
  REQUIRE(holds(scene.words, 1));
}

CASE(system_calls, are_not_filtered_by_asking_whether_they_could_be, .modes = mode::lazy_remap) {
  const Scene scene;
  REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, nullptr) != 0);
  REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr) != 0);
  REQUIRE(holds(scene.defer(1), 1));
}

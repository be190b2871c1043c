// Failures of gpuvm's own system calls, by a seccomp filter that asks a thread of this process about each.
// Without the preload library, the cases try the linked API.
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "injection/trials.h"
#include "support/harness/case.h"
#include "support/status.h"

using namespace injection;

namespace {

constexpr int starts_thread = SYS_clone3;

std::atomic<int> listener = -1, chosen = -1;

// dladdr would take the loader's lock, which the caller may hold. Once calls are trapped, gpuvm borrows an
// instruction of libc's.
bool is_in_gpuvm(uint64_t instruction, const link_map& library) {
  return (library.l_addr <= instruction && instruction < reinterpret_cast<uint64_t>(library.l_ld)) ||
         instruction - reinterpret_cast<uint64_t>(&getppid) < 16;
}

bool is_chosen(const seccomp_data& call, const link_map& gpuvm) {
  if (chosen == starts_thread)
    return call.nr == SYS_clone3 || (call.nr == SYS_clone && call.args[0] & CLONE_THREAD);
  return call.nr == chosen && is_in_gpuvm(call.instruction_pointer, gpuvm);
}

[[noreturn]] void answer_calls(const link_map* gpuvm) {
  listener.wait(-1);
  for (;;) {
    seccomp_notif request{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
    seccomp_notif_resp answer{request.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (is_chosen(request.data, *gpuvm) && next_call_fails()) answer = {request.id, 0, -ENOMEM, 0};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

void install_filter() {
  Dl_info unused;
  void* gpuvm = nullptr;
  REQUIRE(dladdr1(dlsym(RTLD_DEFAULT, "gpuvm_stat"), &unused, &gpuvm, RTLD_DL_LINKMAP));
  std::thread(answer_calls, static_cast<link_map*>(gpuvm)).detach();  // first, so that it has no filter itself
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 5, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 4, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 3, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 2, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone3, 1, 0),
                         BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF)};
  const sock_fprog program{std::size(steps), steps};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long made =
      support::unguarded_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  if (made < 0) support::skip("seccomp cannot pass system calls to a listener here");
  listener = static_cast<int>(made);
  listener.notify_one();
}

void fail_calls(int number, const char* name, Allowed if_permanent, Scenario scenario = run_scenario) {
  if (listener < 0) install_filter();
  chosen = number;
  try_each_point(name, Lasting::once, Allowed::nothing, scenario);
  try_each_point(name, Lasting::permanently, if_permanent, scenario);
}

}  // namespace

CASE(system, refuses_to_protect, .environment = "GPUVM_AUDIT=1", .timeout_seconds = 300) {
  fail_calls(SYS_mprotect, "mprotect", Allowed::abort_with_reason);
}

CASE(system, refuses_to_map_move_or_start_threads, .environment = "GPUVM_AUDIT=1", .timeout_seconds = 300) {
  fail_calls(SYS_mmap, "mmap", Allowed::error_code);
  fail_calls(starts_thread, "thread creation", Allowed::error_code);
  if (strcmp(getenv("GPUVM_PUBLISHER") ?: "", "stop") != 0) fail_calls(SYS_mremap, "mremap", Allowed::nothing);
}

CASE(system, refuses_while_an_images_gaps_are_aside, .modes = support::mode::linked,
     .environment = "GPUVM_AUDIT=1") {
  fail_calls(SYS_mprotect, "mprotect", Allowed::abort_with_reason, run_image_scenario);
  fail_calls(SYS_mremap, "mremap", Allowed::abort_with_reason, run_image_scenario);
}

CASE(system, refuses_while_a_neighbour_writes, .modes = support::mode::linked | support::mode::lazy,
     .environment = "GPUVM_AUDIT=1") {
  fail_calls(SYS_mprotect, "mprotect", Allowed::abort_with_reason, run_neighbour_scenario);
}

// A program with no system call of its own, in a sandbox that refuses dispatch.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <cerrno>

#include "guard/fixtures.h"

using namespace support;

static void refuse_dispatch() {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prctl, 0, 3),
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ, PR_SET_SYSCALL_USER_DISPATCH, 0, 1),
                        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
                        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(code), code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      unguarded_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
    skip("seccomp is not allowed here");
}

int main() {
  refuse_dispatch();
  const Scene scene;
  const ScratchFile file;
  REQUIRE(dlopen("libm.so.6", RTLD_NOW) && holds(scene.defer(1), 1));
  const auto array = reinterpret_cast<uintptr_t>(scene.defer(2).data());
  const std::string call =
      std::to_string(file.descriptor) + " " + std::to_string(array) + " " + std::to_string(array_bytes);
  setenv("WRITE_AT_LOAD", call.c_str(), 1);
  REQUIRE(dlopen(build_path("lib/libguard_raw_writer.so").c_str(), RTLD_NOW) && holds(file.view, 2));
  require_passed_through(scene, 3);
}

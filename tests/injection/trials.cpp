#include "injection/trials.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "mock_gpu/driver.h"
#include "support/harness/case.h"

namespace injection {
namespace {

// The trials run in children, on the mock GPU, and are long enough to get past the warm-up of `auto`.
const support::Suite suite(support::mode::linked | support::mode::lazy | support::mode::auto_cold);

struct Trial {
  unsigned first_failing, last_failing;
  std::atomic<bool> armed = false;
  std::atomic<unsigned> calls = 0;
};

auto* const trial = static_cast<Trial*>(
    mmap(nullptr, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

constexpr int gave_up = 3;

[[noreturn]] void run_child(Scenario scenario, int errors) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(errors, STDERR_FILENO);
  alarm(60);
  exit(scenario([] { trial->armed = true; }) ? 0 : gave_up);
}

Allowed run_trial(Scenario scenario, const char* kind, Allowed allowed) {
  const int errors = memfd_create("errors", 0);
  const pid_t child = fork();
  if (child == 0) run_child(scenario, errors);
  int status = -1;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
  trial->armed = false;
  std::array<char, 4096> said{};
  REQUIRE(pread(errors, said.data(), said.size() - 1, 0) >= 0 && close(errors) == 0);

  if (status == 0) return Allowed::nothing;
  if (WIFEXITED(status) && WEXITSTATUS(status) == gave_up && allowed >= Allowed::error_code)
    return Allowed::error_code;
  const bool explained = strstr(said.data(), " is lost: ") || strstr(said.data(), "gpuvm: cannot ");
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && explained && allowed == Allowed::abort_with_reason)
    return allowed;
  fprintf(stderr, "when %s number %u failed, the wait status was %#x:\n%s", kind, trial->first_failing, status,
          said.data());
  _exit(1);
}

}  // namespace

bool next_call_fails() {
  if (!trial->armed) return false;
  const unsigned number = ++trial->calls;
  return trial->first_failing <= number && number <= trial->last_failing;
}

void try_each_point(const char* kind, Lasting lasting, Allowed allowed, Scenario scenario) {
  mock_gpu::choose();
  dlopen("libpocl.so.2", RTLD_NOW);  // once for all the children
  std::array<unsigned, 3> ends{};
  for (unsigned point = 1;; ++point) {
    new (trial) Trial{point, lasting == Lasting::once ? point : UINT32_MAX};
    const Allowed end = run_trial(scenario, kind, allowed);
    if (trial->calls < point) {
      REQUIRE(end == Allowed::nothing);
      break;
    }
    ++ends[static_cast<size_t>(end)];
  }
  printf("%s failing %s: %u unharmed, %u error codes, %u aborts\n", kind,
         lasting == Lasting::once ? "once" : "for good", ends[0], ends[1], ends[2]);
  fflush(stdout);
  REQUIRE_THAT(ends[0] + ends[1] + ends[2], >, 0);
}

}  // namespace injection

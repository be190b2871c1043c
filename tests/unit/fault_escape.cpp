#include "os/fault_escape.h"

#include <gtest/gtest.h>

#include "os/pages.h"
#include "os/signals.h"

namespace gpuvm {
namespace {

struct fault_escape : testing::Test {  // NOLINT(readability-identifier-naming): a suite's name
  static inline volatile sig_atomic_t delivered = 0;
  struct sigaction before {};

  fault_escape() {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t* info, void* context) {
      if (!os::escape_if_asked(*info, *static_cast<ucontext_t*>(context))) delivered = delivered + 1;
    };
    delivered = 0;
    sigaction(SIGSEGV, &action, &before);
  }
  ~fault_escape() override { sigaction(SIGSEGV, &before, nullptr); }
};

TEST_F(fault_escape, abandons_the_work_and_restores_the_mask) {
  const Range closed = Range::of(os::map(os::page_size()), os::page_size());
  ASSERT_TRUE(os::protect(closed, os::Protection::none));
  const os::SignalSet mask = os::change_mask(SIG_BLOCK, 0);
  volatile int steps = 0;
  os::escape_faults_of([&] {
    steps = 1;
    steps = *static_cast<volatile char*>(closed.data()) + 2;
  });
  EXPECT_EQ(steps, 1);
  EXPECT_EQ(delivered, 0);
  EXPECT_EQ(os::change_mask(SIG_BLOCK, 0), mask);
}

TEST_F(fault_escape, keeps_a_signal_that_was_sent) {
  os::escape_faults_of([] { os::sys(SYS_tkill, os::sys(SYS_gettid), SIGSEGV); });
  EXPECT_EQ(delivered, 1);
}

}  // namespace
}  // namespace gpuvm

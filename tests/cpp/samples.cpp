// Each sample checks its own result and its own counters.
#include <gtest/gtest.h>
#include <unistd.h>

#include "support/harness/case.h"
#include "support/process.h"

namespace {

bool was_built(const std::string& name) {
  return access(support::build_path("bin/" + name).c_str(), X_OK) == 0;
}

void expect_success(const std::string& name, const std::string& says, std::vector<std::string> launcher = {}) {
  launcher.push_back(support::build_path("bin/" + name));
  const support::Outcome outcome = support::run({launcher});
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_NE(outcome.output.find(says), std::string::npos) << outcome.describe();
}

TEST(samples, kernel_chain) { expect_success("kernel-chain", "1048576 bytes up, 0 bytes down\nok\n"); }

TEST(samples, linked_list) { expect_success("linked-list", "\nok\n"); }

CASE(samples, cuda_add_arrays, .modes = support::mode::cuda_remap, .calls_init = true) {
  if (!was_built("cuda-add-arrays")) support::skip("it needs nvcc");
  const support::Outcome outcome = support::run({{support::build_path("bin/cuda-add-arrays")}});
  fputs(outcome.describe().c_str(), stderr);
  REQUIRE(outcome.exit_status == 0 && outcome.output.find("\nok\n") != std::string::npos);
}

// It knows nothing of gpuvm, so the plain run is its check.
CASE(samples, cuda_solver, .modes = support::mode::cuda_remap, .calls_init = true) {
  if (!was_built("cuda-solver")) support::skip("it needs nvcc");
  const support::Outcome outcome =
      support::run({{support::build_path("bin/gpuvm"), "compare", "--quiet", "--runs", "1", "--policy", "lazy",
                     support::build_path("bin/cuda-solver"), "1000", "40"}});
  fputs(outcome.describe().c_str(), stderr);
  REQUIRE(outcome.exit_status == 0 && outcome.output.find("total heat") != std::string::npos);
}

// Both ranks are on this machine, and talk through shared memory.
TEST(samples, mpi_stencil) {
  if (!was_built("mpi-stencil") ||
      support::run({{"mpirun", "--version"}}).output.find("Open MPI") == std::string::npos)
    GTEST_SKIP() << "it needs Open MPI";
  expect_success("mpi-stencil", "rank 1, 128 rows: in 9 more steps 18 rows went up and 36 came down",
                 {"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml",
                  "ob1", "--mca", "btl", "self,vader", "-np", "2"});
}

}  // namespace

// Real jobs of Open MPI and MPICH, whose ranks are on this machine and talk through its memory.
#include "cli/tool.h"

namespace cli_test {
namespace {

struct Mpi {
  const char* name;
  const char* package;
  const char* launcher;
};

constexpr const char* open_mpi = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none";
constexpr const char* open_mpi_on_ucx =
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ucx --mca pml_ucx_tls any "
    "--mca pml_ucx_devices any --mca opal_common_ucx_opal_mem_hooks 1";
constexpr const char* hydra = "mpirun.mpich -launcher fork -hosts 127.0.0.1";
constexpr const char* stepped_down = "stopped protecting memory: other MPI processes";

// The script has $mpirun and $ring, and runs in an empty folder.
Outcome run_job(const Mpi& mpi, const std::string& script) {
  const Scratch scratch;
  return shell(R"(cd "$1"; mpirun=$2 ring=$3 script=$4
      export OCL_ICD_VENDORS=$5 GPUVM_POLICY=lazy UCX_TLS=self,sm UCX_MODULES=cma
      export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
      )" + script,
               {scratch.path(), mpi.launcher, std::string("mpi_ring_") + mpi.package,
                build_path("lib/helpers/mpi_ring.py"), build_path("lib/libmock_gpu.so")});
}

void expect_right(const Outcome& outcome, int ranks) {
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  for (int rank = 0; rank < ranks; ++rank)
    EXPECT_THAT(outcome.output,
                HasSubstr("rank " + std::to_string(rank) + " of " + std::to_string(ranks) + " is right"));
  EXPECT_EQ(outcome.errors.find(ranks > 1 ? stepped_down : "stopped") != std::string::npos, ranks > 1)
      << outcome.errors;
}

class Job : public testing::TestWithParam<Mpi> {
 protected:
  void SetUp() override {
    if (run("command -v $ring ${mpirun%% *} | wc -l").output != "2\n")
      GTEST_SKIP() << "it needs " << GetParam().name;
  }
  static Outcome run(const std::string& script) { return run_job(GetParam(), script); }
};

INSTANTIATE_TEST_SUITE_P(of, Job,
                         testing::Values(Mpi{"open_mpi", "ompi-c", open_mpi},
                                         Mpi{"open_mpi_on_ucx", "ompi-c", open_mpi_on_ucx},
                                         Mpi{"mpich", "mpich", hydra}),
                         [](const auto& parameter) { return parameter.param.name; });

TEST_P(Job, runs_the_tool_in_each_rank) {
  const Outcome outcome = run("$mpirun -n 2 gpuvm run --policy auto --report r.json $ring early && ls");
  expect_right(outcome, 2);
  EXPECT_THAT(outcome.output, testing::EndsWith("r.0.json\nr.1.json\n"));
  for (const char* line : {"gpuvm: rank 0: [^\n]* asked for", "gpuvm: rank 1: [^\n]* asked for"})
    EXPECT_THAT(outcome.errors, testing::ContainsRegex(line));
}

TEST_P(Job, runs_under_the_tool) {
  const Outcome outcome = run(R"(gpuvm run --report all.json $mpirun -n 2 $ring late && ls &&
      $mpirun -n 2 gpuvm run --report r.json $ring late >&2 &&
      jq -s 'map(.totals.bytes_requested) | .[0] > 0 and .[0] == .[1] + .[2]' all.json r.0.json r.1.json)");
  expect_right(outcome, 2);
  EXPECT_THAT(outcome.output, testing::EndsWith("right\nall.json\ntrue\n"));
}

TEST_P(Job, of_one_stays_lazy) {
  const Outcome outcome = run("$mpirun -n 1 gpuvm run --report r.json $ring late && ls");
  expect_right(outcome, 1);
  EXPECT_THAT(outcome.output, testing::EndsWith("r.json\n"));
}

TEST_P(Job, without_a_launcher_stays_lazy) { expect_right(run("gpuvm run $ring early"), 1); }

TEST_P(Job, gets_its_input) {
  for (const char* form : {"gpuvm run $mpirun -n 1", "$mpirun -n 1 gpuvm run"})
    EXPECT_EQ(run(std::string("echo word | ") + form + " cat").output, "word\n") << form;
}

// Each rank holds the lock for as long as it lives.
TEST_P(Job, ends_on_a_signal) {
  const std::string rest = R"( flock -s lock sh -c 'touch ready.$$; exec sleep 1000' &
      until [ $(ls | grep -c ready) = 2 ]; do sleep 0.01; done
      kill -TERM $!; wait; flock lock echo ended)";
  for (const char* form : {"gpuvm run $mpirun -n 2", "$mpirun -n 2 gpuvm run"}) {
    const Outcome outcome = run(form + rest);
    EXPECT_THAT(outcome.output, testing::EndsWith("ended\n")) << form << outcome.describe();
  }
}

TEST(StaticMpi, is_found_in_the_program) {
  const Mpi mpi{"", "static", hydra};
  if (run_job(mpi, "command -v $ring").exit_status != 0) GTEST_SKIP() << "it needs MPICH";
  const Outcome outcome = run_job(mpi, "$mpirun -n 2 gpuvm run $ring early");
  expect_right(outcome, 2);
  EXPECT_THAT(outcome.errors, HasSubstr("MPI is linked statically"));
}

// Debian builds mpi4py for Open MPI.
class Python : public testing::Test {
 protected:
  void SetUp() override {
    if (run("command -v ${mpirun%% *} && /usr/bin/python3 -c 'import mpi4py, pyopencl'").exit_status != 0)
      GTEST_SKIP() << "it needs Open MPI, mpi4py and PyOpenCL";
  }
  static Outcome run(const std::string& script) { return run_job({"", "", open_mpi}, script); }
};

TEST_F(Python, alone_stays_lazy) { expect_right(run(R"(gpuvm run /usr/bin/python3 "$script")"), 1); }

TEST_F(Python, sends_a_deferred_result) {
  expect_right(run(R"($mpirun -n 2 gpuvm run /usr/bin/python3 "$script")"), 2);
}

}  // namespace
}  // namespace cli_test

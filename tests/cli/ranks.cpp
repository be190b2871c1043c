// `gpuvm run` as one process of a job.
#include "tool.h"

namespace cli_test {
namespace {

TEST(ranks, have_their_own_files_and_lines) {
  const Scratch scratch;
  const Outcome outcome = shell(R"(cd "$1" && export WORLD_SIZE=2 LOCAL_WORLD_SIZE=2
      for rank in 0 1; do RANK=$rank gpuvm run --report r.json --trace trace sh -c "exit $rank" & done; wait; ls)",
                                {scratch.path()});
  EXPECT_EQ(outcome.output, "r.0.json\nr.1.json\ntrace.0\ntrace.1\n") << outcome.describe();
  EXPECT_THAT(scratch.read("r.1.json"), HasSubstr("\"exit_status\": 1"));
  EXPECT_THAT(
      outcome.errors,
      testing::MatchesRegex("(gpuvm: rank [01]: (0 bytes asked for|report written|trace written)[^\n]*\n){6}"));
}

TEST(ranks, of_a_job_of_one_keep_the_name) {
  const Scratch scratch;
  const Outcome outcome =
      gpuvm({"run", "--report", scratch.path("r.json"), "true"}, {"PMI_RANK=0", "PMI_SIZE=1"});
  EXPECT_THAT(scratch.read("r.json"), HasSubstr("\"version\": 1"));
  EXPECT_THAT(outcome.errors, testing::StartsWith("gpuvm: 0 bytes"));
}

TEST(ranks, share_a_stream) {
  const Outcome outcome = gpuvm({"run", "--trace", "/dev/stdout", "true"}, {"PMI_RANK=1", "PMI_SIZE=2"});
  EXPECT_THAT(outcome.output, HasSubstr("traceEvents")) << outcome.describe();
}

}  // namespace
}  // namespace cli_test

// The benchmark program, briefly: its variants must agree, and its files must be written. No time is judged.
#include <gtest/gtest.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "support/process.h"

namespace {

support::Outcome run_bench(std::vector<std::string> arguments,
                           const std::vector<std::string>& environment = {}) {
  arguments.insert(arguments.begin(), support::build_path("bin/gpuvm-bench"));
  return support::run({arguments, environment, 300});
}

std::string text_of(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

TEST(Benchmarks, AllVariantsAgreeAndArePlotted) {
  const std::string stem = testing::TempDir() + "gpuvm-bench-" + std::to_string(getpid());
  const std::string csv = stem + ".csv", svg = stem + ".svg";
  const support::Outcome outcome = run_bench(
      {"--sizes", "1M", "--steps", "3", "--rounds", "1", "--policy", "lazy", "--csv", csv, "--svg", svg});
  ASSERT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_NE(text_of(csv).find("\nfresh_arrays,1048576,"), std::string::npos);
  for (const std::string name :
       {"frames", "frames_reused", "frames_resized", "results", "results_kept", "one_shot"})
    EXPECT_NE(text_of(csv).find('\n' + name + ",1048576,"), std::string::npos) << name;
  EXPECT_NE(outcome.errors.find(" tuned "), std::string::npos);
  EXPECT_NE(text_of(svg).find(">fresh_arrays</text>"), std::string::npos);
  remove(csv.c_str());
  remove(svg.c_str());
}

// Its words with one space after each, or nothing if there is no such row.
std::string row_of(const support::Outcome& outcome, const std::string& workload) {
  const size_t start = outcome.output.find('\n' + workload + ' ');
  if (start == std::string::npos) return "";
  std::istringstream line(outcome.output.substr(start, outcome.output.find('\n', start + 1) - start));
  std::string row;
  for (std::string word; line >> word;) row += word + ' ';
  return row;
}

TEST(Benchmarks, SweepHasTheHabitsThatRepeatAndNamesItsLowestPoint) {
  const std::string stem = testing::TempDir() + "gpuvm-sweep-" + std::to_string(getpid());
  const std::string csv = stem + ".csv", svg = stem + ".svg";
  const support::Outcome outcome = run_bench({"--sweep", "--sizes", "64K", "--volume", "320K", "--rounds", "1",
                                              "--no-tuned", "--no-expert", "--csv", csv, "--svg", svg});
  ASSERT_EQ(outcome.exit_status, 0) << outcome.describe();
  for (const std::string name : {"roundtrip", "frames", "frames_reused", "results"})
    EXPECT_TRUE(row_of(outcome, name).starts_with(name + " 64 KiB 5 1 ")) << outcome.output;
  EXPECT_EQ(row_of(outcome, "results_kept"), "");
  EXPECT_EQ(outcome.errors.find(" tuned "), std::string::npos);
  EXPECT_NE(outcome.output.find("\nLowest speed-up: "), std::string::npos);
  remove(csv.c_str());
  remove(svg.c_str());
}

TEST(Benchmarks, OneShotHasItsOwnSizeAndOneStep) {
  const support::Outcome outcome = run_bench({"one_shot", "--steps", "9", "--rounds", "1"});
  EXPECT_TRUE(row_of(outcome, "one_shot").starts_with("one_shot 64 MiB 1 1 ")) << outcome.describe();
}

TEST(Benchmarks, KeptResultsAreLimited) {
  const support::Outcome outcome = run_bench({"results_kept", "--sizes", "4G"});
  EXPECT_TRUE(row_of(outcome, "results_kept").starts_with("results_kept 4 GiB 0 0 too large"))
      << outcome.describe();
}

TEST(Benchmarks, MemoryIsShownBesideItsBounds) {
  const support::Outcome outcome = run_bench({"--memory", "--sizes", "1M", "--steps", "9", "--wait", "0.1"});
  ASSERT_EQ(outcome.exit_status, 0) << outcome.describe();
  for (const std::string name : {"frames", "frames_resized", "results", "results_kept"})
    EXPECT_TRUE(
        std::regex_match(row_of(outcome, name), std::regex(name + " 1 MiB 9 (([1-9][0-9]* ){3}(ok|OVER) ){2}")))
        << outcome.output;
}

TEST(Benchmarks, SmallMallocsHaveACost) {
  const support::Outcome outcome = run_bench({"--small-mallocs", "--rounds", "1"});
  ASSERT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_TRUE(row_of(outcome, "small").ends_with("% ")) << outcome.output;
}

std::string mock_cuda() { return "LD_LIBRARY_PATH=" + support::build_path("lib/mock"); }

TEST(Benchmarks, CudaVariantsAgree) {
  const support::Outcome outcome = run_bench(
      {"--cuda", "--sizes", "4M", "--steps", "5", "--rounds", "1", "--policy", "lazy"}, {mock_cuda()});
  ASSERT_EQ(outcome.exit_status, 0) << outcome.describe();
  for (const std::string name : {"cuda_chain", "cuda_offload", "cuda_offload_64m", "cuda_frames"}) {
    EXPECT_TRUE(row_of(outcome, name).starts_with(name + " 4 MiB 5 1 ")) << outcome.output;
    EXPECT_FALSE(row_of(outcome, name).ends_with(" 0.0 MiB ")) << "gpuvm saw no copy in " << name;
  }
  EXPECT_TRUE(row_of(outcome, "cuda_resident").starts_with("cuda_resident 4 KiB 5 1 ")) << outcome.output;
  EXPECT_EQ(row_of(outcome, "roundtrip"), "");
}

TEST(Benchmarks, CudaIsSkippedWithoutADevice) {
  const support::Outcome outcome = run_bench({"cuda_chain"}, {mock_cuda(), "MOCK_CUDA_NO_DEVICE=1"});
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_NE(outcome.output.find("skipped"), std::string::npos);
}

TEST(Benchmarks, UnknownWorkloadIsNamed) {
  const support::Outcome outcome = run_bench({"dawdling"});
  EXPECT_GT(outcome.exit_status, 0);
  EXPECT_NE(outcome.errors.find("dawdling"), std::string::npos);
}

}  // namespace

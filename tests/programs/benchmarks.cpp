// The benchmark program, briefly: its variants must agree, and its files must be written. No time is judged.
#include <gtest/gtest.h>

#include <fstream>

#include "support/process.h"

namespace {

support::Outcome run_bench(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), support::build_path("bin/gpuvm-bench"));
  return support::run({arguments, {}, 300});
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
  EXPECT_NE(text_of(svg).find(">fresh_arrays</text>"), std::string::npos);
  remove(csv.c_str());
  remove(svg.c_str());
}

TEST(Benchmarks, UnknownWorkloadIsNamed) {
  const support::Outcome outcome = run_bench({"dawdling"});
  EXPECT_GT(outcome.exit_status, 0);
  EXPECT_NE(outcome.errors.find("dawdling"), std::string::npos);
}

}  // namespace

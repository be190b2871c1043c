// Each sample checks its own result.
#include <gtest/gtest.h>

#include "support/process.h"

namespace {

using namespace support;

class Sample : public testing::TestWithParam<std::string> {
 protected:
  static Outcome run_with(std::vector<std::string> environment) {
    environment.emplace_back("POCL_DEVICES=pthread pthread");
    return run({{build_path("bin/" + GetParam())}, environment});
  }

  static void expect_correct(const Outcome& outcome) {
    EXPECT_TRUE(outcome.exit_status == 0 && outcome.output.find("\ncorrect: ") != std::string::npos)
        << outcome.describe();
  }
};

TEST_P(Sample, IsCorrect) { expect_correct(run_with({"GPUVM_PUBLISHER=remap"})); }
TEST_P(Sample, IsCorrectWhenThreadsAreStopped) { expect_correct(run_with({"GPUVM_PUBLISHER=stop"})); }
TEST_P(Sample, IsCorrectUnderThePreload) { expect_correct(run_with(preloaded("lazy"))); }

INSTANTIATE_TEST_SUITE_P(Linked, Sample,
                         testing::Values("add-arrays", "add-arrays-ro", "add-arrays-ondev", "add-arrays-ngpu",
                                         "image-filter", "out-of-core"),
                         [](const auto& sample) {
                           std::string name = sample.param;
                           std::replace(name.begin(), name.end(), '-', '_');
                           return name;
                         });

}  // namespace

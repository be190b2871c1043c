// `gpuvm run --record`, and `gpuvm report` inside it.
#include <nlohmann/json.hpp>

#include "tool.h"

namespace cli_test {
namespace {

TEST(live_report, shows_the_recorded_run_so_far) {
  const Scratch scratch;
  const std::string script =
      "solver 256 2 >&2; GPUVM_POLICY=lazy gpuvm report >1; solver 256 2 >&2; gpuvm report >2";
  const Outcome outcome =
      shell(R"(cd "$1"; gpuvm run --record --policy off sh -c "$2" '' 'a b'; ls)", {scratch.path(), script});
  ASSERT_EQ(outcome.output, "1\n2\n") << outcome.describe();
  const auto first = nlohmann::json::parse(scratch.read("1")), second = nlohmann::json::parse(scratch.read("2"));
  EXPECT_EQ(first["command"].get<Words>(), (Words{"sh", "-c", script, "", "a b"}));
  EXPECT_EQ(first["policy"], "off");
  EXPECT_TRUE(first["exit_status"].is_null());
  EXPECT_FALSE(first["sites"].empty());
  EXPECT_EQ(first["totals"]["bytes_requested"], 3 << 19);
  EXPECT_EQ(second["totals"]["bytes_requested"], 3 << 20);
}

TEST(live_report, works_under_every_option_that_records) {
  const Scratch scratch;
  for (const std::string start : {"gpuvm run --report $1", "gpuvm run --trace /dev/null",
                                  "ulimit -f 0; gpuvm run --record"})
    EXPECT_THAT(shell("(" + start + " gpuvm report --format html) 2>&1 | cat", {scratch.path("r.json")}).output,
                testing::StartsWith("<!DOCTYPE html>"))
        << start;
}

TEST(live_report, shortens_a_huge_command) {
  const Outcome outcome = shell("gpuvm run --record sh -c 'gpuvm report' $(seq 60000)");
  const Words command = nlohmann::json::parse(outcome.output)["command"];
  ASSERT_GT(command.size(), 10000U);
  EXPECT_EQ(command.back(), std::to_string(command.size() - 3));
}

TEST(live_report, says_how_to_start_a_recorded_run) {
  expect_refusal(gpuvm({"report"}), 2, "gpuvm run --record");
  expect_refusal(shell("gpuvm run --quiet gpuvm report"), 2, "gpuvm run --record");
  expect_refusal(shell("env $(gpuvm run --quiet --record env | grep ^GPUVM_) gpuvm report"), 125, "has ended");
  expect_refusal(gpuvm({"report", "--format", "xml"}), 2, "--format must be json or html, not 'xml'");
  expect_refusal(gpuvm({"report", "r.json"}), 2, "unexpected argument 'r.json'");
}

}  // namespace
}  // namespace cli_test

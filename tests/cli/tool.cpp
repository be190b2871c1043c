#include "tool.h"

#include <fstream>
#include <sstream>

namespace cli_test {

Outcome gpuvm(Words arguments, const Words& environment) {
  arguments.insert(arguments.begin(), build_path("bin/gpuvm"));
  return support::run({arguments, environment});
}

Outcome shell(const std::string& script, const Words& words) {
  Words arguments{"bash", "-c", "PATH=$0:$PATH; " + script, build_path("bin")};
  arguments.insert(arguments.end(), words.begin(), words.end());
  return support::run({arguments});
}

std::string mock_cuda() { return "LD_LIBRARY_PATH=" + build_path("lib/mock"); }

void expect_refusal(const Outcome& outcome, int status, const std::string& words) {
  EXPECT_EQ(outcome.exit_status, status) << outcome.describe();
  EXPECT_EQ(outcome.output, "");
  EXPECT_THAT(outcome.errors, testing::MatchesRegex("gpuvm: [^\n]*\n"));
  EXPECT_THAT(outcome.errors, HasSubstr(words));
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "gpuvm-test-XXXXXX";
  if (!mkdtemp(pattern.data())) throw std::runtime_error("cannot make " + pattern);
  folder_ = pattern;
}

std::string Scratch::read(const std::string& name) const {
  std::ostringstream content;
  content << std::ifstream(path(name)).rdbuf();
  return content.str();
}

std::string Scratch::write(const std::string& name, const std::string& content) const {
  std::ofstream(path(name)) << content;
  std::filesystem::permissions(path(name), std::filesystem::perms::owner_all);
  return path(name);
}

}  // namespace cli_test

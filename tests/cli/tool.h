// Running the gpuvm command as a user would.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "support/process.h"

namespace cli_test {

using support::build_path;
using support::Outcome;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

Outcome gpuvm(Words arguments, const Words& environment = {});

// Runs a bash script, in which `gpuvm` is the tool and $1... are the given words.
Outcome shell(const std::string& script, const Words& words = {});

// The variable that makes the mock a program's CUDA driver.
std::string mock_cuda();

// The tool ended with this status, and said just one line, which holds these words.
void expect_refusal(const Outcome& outcome, int status, const std::string& words);

// An empty folder that goes with the test.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name = "") const { return folder_ / name; }
  std::string read(const std::string& name) const;
  std::string write(const std::string& name, const std::string& content) const;  // executable; gives the path

 private:
  std::filesystem::path folder_;
};

}  // namespace cli_test

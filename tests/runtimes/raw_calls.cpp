// Languages whose programs make system calls without libc.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "support/process.h"

namespace support {
namespace {

const std::string helpers = build_path("lib/helpers");

class RawCalls : public testing::Test {
 protected:
  RawCalls() { std::filesystem::create_directory(folder); }
  ~RawCalls() override { std::filesystem::remove_all(folder); }

  static bool builds(std::vector<std::string> arguments, std::vector<std::string> environment) {
    const Outcome outcome = run({std::move(arguments), std::move(environment), 240});
    EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
    return outcome.exit_status == 0;
  }

  bool builds_go(const std::string& mode) const {
    return builds({"go", "build", "-buildmode=" + mode, "-o", made, helpers + "/results.go"},
                  {"LIBRARY_PATH=" + helpers, "GOCACHE=" + build_path("go-cache"), "CGO_ENABLED=1"});
  }

  static void expect_right(std::vector<std::string> arguments, const std::string& setting = "START_AT_LOAD") {
    std::vector<std::string> environment = preloaded("lazy");
    environment.insert(environment.end(), {"LD_LIBRARY_PATH=" + helpers, setting});
    const Outcome outcome = run({std::move(arguments), std::move(environment)});
    EXPECT_TRUE(outcome.exit_status == 0 && outcome.output.starts_with("right after")) << outcome.describe();
    EXPECT_EQ(outcome.errors.find("stopped protecting"), std::string::npos) << outcome.errors;
  }

  const std::string folder = testing::TempDir() + "gpuvm-raw-" + std::to_string(getpid()),
                    made = folder + "/made";
  const std::string host = build_path("bin/runtime_host");
};

TEST_F(RawCalls, of_a_go_program) {
  if (builds_go("exe")) expect_right({made});
}

TEST_F(RawCalls, of_a_go_library_or_a_plugin_that_nobody_looks_up) {
  if (!builds_go("c-shared")) return;
  for (const char* when : {"before", "after"}) {
    expect_right({host, made, when, "Exercise"});
    expect_right({host, made, when}, "START_AT_LOAD=1");
  }
}

// With the crates of Debian's packages.
TEST_F(RawCalls, of_a_rust_program_on_rustix) {
  std::filesystem::copy(helpers + "/rustix", folder);
  if (builds({"cargo", "build", "--offline", "--manifest-path", folder + "/Cargo.toml", "--config",
              "source.crates-io.replace-with='debian'", "--config",
              "source.debian.directory='/usr/share/cargo/registry'"},
             {"RUSTFLAGS=-L" + helpers, "CARGO_TARGET_DIR=" + folder}))
    expect_right({folder + "/debug/results"});
}

}  // namespace
}  // namespace support

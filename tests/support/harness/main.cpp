// The main function of every suite: GoogleTest's, with each CASE registered once for each of its modes.
#include <gtest/gtest.h>
#include <unistd.h>

#include <sstream>

#include "support/harness/case.h"
#include "support/process.h"

namespace support {
namespace {

std::string preload_list(const CaseOptions& options, const Mode& chosen) {
  std::string list;
  for (const std::string name :
       {options.preload_before, *chosen.policy ? "libgpuvm-preload.so" : "", options.preload_after}) {
    if (name.empty()) continue;
    const std::string built = preloadable_path(name);
    list += (access(built.c_str(), F_OK) == 0 ? built : name) + ":";
  }
  if (!list.empty()) list.pop_back();
  return list;
}

Command command_for(const Case& entry, const Mode& chosen) {
  const std::string name = std::string(entry.group) + "." + entry.name + "/" + chosen.name;
  Command command{
      {own_path(), "--case", name},
      {"LD_PRELOAD=" + preload_list(entry.options, chosen), std::string("GPUVM_POLICY=") + chosen.policy,
       std::string("GPUVM_PUBLISHER=") + chosen.publisher},
      entry.options.timeout_seconds};
  if (chosen.is(mode::unguarded)) command.arguments.front() += "_dlopen";
  if (chosen.is(mode::auto_gpu) && !getenv("GPUVM_TEST_PLATFORM"))
    command.environment.push_back("OCL_ICD_VENDORS=" + build_path("lib/libmock_gpu.so"));
  if (chosen.is(mode::on_mock_driver))
    command.environment.push_back("LD_LIBRARY_PATH=" + preloadable_path("mock"));
  std::istringstream variables(entry.options.environment);
  for (std::string variable; std::getline(variables, variable, ';');) command.environment.push_back(variable);
  return command;
}

bool said_as_expected(const std::string& errors, const std::string& expected, const Mode& chosen) {
  if (chosen.is(mode::plain | mode::auto_cold | mode::mock_cuda_plain | mode::cuda_plain)) return true;
  if (errors.find(expected) == std::string::npos) return false;
  if (chosen.is(mode::cuda_program))
    return !expected.empty() || errors.find("stopped protecting memory: ") == errors.npos;
  // Which warnings the preload library has cause for depends on the driver.
  if (!chosen.is(mode::opencl | mode::cuda)) return true;
  std::istringstream lines(errors);
  int messages = 0;
  for (std::string line; std::getline(lines, line);) messages += line.starts_with("gpuvm: ");
  return messages == (expected.empty() ? 0 : 1);
}

class CaseRun : public testing::Test {
 public:
  CaseRun(const Case& entry, const Mode& chosen) : entry_(entry), mode_(chosen) {}

  void TestBody() override {
    const Command command = command_for(entry_, mode_);
    const Outcome outcome = run(command);
    if (outcome.exit_status == skipped_status) GTEST_SKIP() << outcome.errors;
    const CaseOptions& options = entry_.options;
    if (!outcome.ended_by(options.dies_of)) FAIL() << command.describe() << "\n" << outcome.describe();
    if (!said_as_expected(outcome.errors, options.says, mode_))
      FAIL() << command.describe() << "\nwas to say \"" << options.says << "\", but said:\n" << outcome.errors;
  }

 private:
  const Case& entry_;
  const Mode& mode_;
};

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): GoogleTest owns the factory and the test.
void register_cases() {
  const bool has_gpu = has_nvidia_gpu();
  const Modes possible = has_gpu ? mode::all : ~(mode::real_cuda | mode::on_real_driver);
  for (const Case* entry : all_cases()) {
    REQUIRE(modes_of(*entry) != 0);
    if (entry->options.needs_gpu && !has_gpu) continue;
    for (const Mode& each : mode_table) {
      if (!each.is(modes_of(*entry) & possible)) continue;
      const std::string name = std::string(entry->name) + "/" + each.name;
      testing::RegisterTest(entry->group, name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                            [entry, &each]() -> testing::Test* { return new CaseRun(*entry, each); });
    }
  }
}

}  // namespace
}  // namespace support

int main(int argc, char** argv) {
  // One build of each kernel for all sizes, instead of one for each work-group size.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  setenv("POCL_CACHE_DIR", support::build_path("pocl-cache").c_str(), 0);
  // No write-back and no expiry, unless a case asks for them: counters must not depend on time.
  setenv("GPUVM_IDLE_MS", "100000000", 0);
  if (argc == 3 && argv[1] == std::string("--case")) return support::run_case(argv[2]);
  testing::InitGoogleTest(&argc, argv);
  support::register_cases();
  return RUN_ALL_TESTS();
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

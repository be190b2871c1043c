#include "tool.h"

namespace cli_test {
namespace {

// The loader finds these files first, and cannot load them.
std::string without(const Scratch& scratch, const Words& libraries, const std::string& next_folder = "") {
  for (const std::string& library : libraries) scratch.write(library, "no library");
  return "LD_LIBRARY_PATH=" + scratch.path() + (next_folder.empty() ? "" : ":" + next_folder);
}

Outcome with_only_cuda(Words environment) {
  const Scratch scratch;
  environment.push_back(without(scratch, {"libOpenCL.so.1"}, build_path("lib/mock")));
  return support::run({{build_path("bin/gpuvm"), "doctor"}, environment, 85});
}

void expect_lines(const Outcome& outcome, int status, const Words& lines) {
  EXPECT_EQ(outcome.exit_status, status) << outcome.describe();
  for (const std::string& line : lines) EXPECT_THAT(outcome.output, testing::ContainsRegex(line));
}

TEST(doctor, tests_and_measures_opencl_devices_without_cuda) {
  const Scratch scratch;
  const Outcome outcome = gpuvm({"doctor", "--publisher", "stop"},
                                {"OCL_ICD_VENDORS=pocl.icd", without(scratch, {"libcuda.so.1"})});
  expect_lines(outcome, 0,
               {"Publisher +stop", "CUDA driver +none", "OpenCL loader +/[^\n]*libOpenCL", "Platform +Portable",
                "OpenCL device 0 ", "plain +[0-9.]+ GB/s[^\n]* 100%", "lazy +[0-9.]+ GB/s[^\n]* 5[0-9]%",
                "Transfer path", "Self-test +passed", "Everything works"});
  EXPECT_THAT(outcome.output, Not(HasSubstr("Failed kernels")));
}

TEST(doctor, tests_and_measures_cuda_devices_without_opencl) {
  const Outcome outcome = with_only_cuda({});
  expect_lines(outcome, 0,
               {"CUDA driver +/[^\n]*libcuda.so.1, for CUDA 13.0", "CUDA device 0 +mock", "CUDA device 1 ",
                "plain +[0-9.]+ GB/s[^\n]* 100%", "lazy +[0-9.]+ GB/s[^\n]* 5[0-9]%", "Transfer path",
                "Failed kernels +results[^\n]* survive", "Self-test +passed", "OpenCL loader +none",
                "Everything works"});
  EXPECT_THAT(outcome.output, Not(HasSubstr("Default policy")));
}

TEST(doctor, tells_the_limits_of_a_cuda_device) {
  expect_lines(with_only_cuda({"MOCK_CUDA_PAGEABLE_ACCESS=1", "MOCK_CUDA_NO_VIRTUAL_MEMORY=1"}), 0,
               {"auto +[0-9.]+ GB/s[^\n]* 100%", "Default policy +direct",
                "Failed kernels +would[^\n]* no copy is deferred"});
}

TEST(doctor, says_what_to_install) {
  expect_lines(
      with_only_cuda({"MOCK_CUDA_NO_DEVICE=1"}), 1,
      {"CUDA devices +none", "Problem:[^\n]*CUDA_VISIBLE_DEVICES", "Problem:[^\n]*ocl-icd-libopencl1"});

  const Scratch scratch;
  const Outcome no_drivers = gpuvm({"doctor"}, {"OCL_ICD_VENDORS=" + scratch.path(), "OCL_ICD_FILENAMES",
                                                without(scratch, {"libcuda.so.1"})});
  expect_lines(no_drivers, 1,
               {"OpenCL devices +none", "Problem:[^\n]*NVIDIA's driver", "Problem:[^\n]*pocl-opencl-icd"});
}

}  // namespace
}  // namespace cli_test

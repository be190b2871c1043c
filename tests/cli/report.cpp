#include <csignal>
#include <numeric>
#include <regex>

#include "reported.h"

namespace cli_test {
namespace {

constexpr uint64_t bytes_of_workload = 20 * (uint64_t{4} << 20),
                   bytes_of_all = 7 * bytes_of_workload + 20 * uint64_t{64};

std::string workloads() { return build_path("bin/cli_workloads"); }

uint64_t sum(const Json& objects, const char* key) {
  uint64_t total = 0;
  for (const Json& object : objects) total += object.at(key).get<uint64_t>();
  return total;
}

TEST(report, names_and_judges_each_site) {
  const Reported run({workloads()});
  const char *read = "clEnqueueReadBuffer", *write = "clEnqueueWriteBuffer";
  for (const auto& [function, call, verdict] : {std::tuple{"never_read", read, "never read by the host"},
                                                {"unchanged", write, "uploaded unchanged"},
                                                {"round_trip", write, "round trip"},
                                                {"round_trip", read, "round trip"},
                                                {"needed", write, "needed"},
                                                {"needed", read, "needed"},
                                                {"peeked", read, "partly read by the host"},
                                                {"small", write, "passed through"}}) {
    const Json site = run.site(function, call);
    SCOPED_TRACE(site.dump());
    EXPECT_EQ(site.at("verdict"), verdict);
    EXPECT_EQ(site.at("call"), call);
    EXPECT_EQ(site.at("calls"), 20);
    EXPECT_GT(site.at("seconds"), 0);
    EXPECT_THAT(site.at("function"), HasSubstr(function));
    EXPECT_THAT(site.at("file"), testing::EndsWith("tests/cli/programs/workloads.cpp"));
  }
  EXPECT_THAT(run.site("small", write).at("explanation"), HasSubstr("too small"));
  EXPECT_EQ(run.site("needed", read).at("bytes_moved"), bytes_of_workload);
  EXPECT_EQ(run.site("peeked", read).at("faults"), 20);
  EXPECT_EQ(run.report.at("sites").size(), 8);
}

TEST(report, looks_past_the_wrappers_in_system_headers) {
  const Reported run({build_path("bin/solver"), "512", "4"});
  EXPECT_EQ(run.report.at("sites").size(), 3);
  for (const Json& site : run.report.at("sites")) EXPECT_THAT(site.at("file"), testing::EndsWith("solver.cpp"));
}

TEST(report, names_the_programs_lines_above_cudas_runtime) {
  for (const char* program : {"bin/cli_cuda_static", "bin/cli_cuda_shared"}) {
    const Reported run({build_path(program)}, {"GPUVM_POLICY=lazy", mock_cuda()});
    EXPECT_EQ(run.report.at("sites").size(), 2) << run.outcome.describe();
    for (const char* call : {"cuMemcpyHtoD", "cuMemcpyDtoH"}) {
      const Json site = run.site("main", call);
      SCOPED_TRACE(site.dump());
      EXPECT_THAT(site.at("call"), testing::StartsWith(call));
      EXPECT_EQ(site.at("calls"), 20);
      EXPECT_EQ(site.at("verdict"), "round trip");
      EXPECT_EQ(site.at("stack").at(0).at("function"), "cudaMemcpy");
    }
    for (const Json& event : Json(Json::parse(run.scratch.read("t")).at("traceEvents")))
      EXPECT_THAT(event.at("args").at("site"), HasSubstr("cuda_trips.cpp:"));
  }
}

TEST(report, names_the_lines_of_a_program_from_nvcc) {
  const std::string program = build_path("bin/cuda-solver");
  if (!support::has_nvidia_gpu() || !std::filesystem::exists(program))
    GTEST_SKIP() << "it needs nvcc and a GPU";
  const Reported run({program, "1024", "10"});
  EXPECT_EQ(run.report.at("sites").size(), 3) << run.outcome.describe();
  for (const Json& site : run.report.at("sites"))
    EXPECT_THAT(site.at("file"), testing::EndsWith("cuda-solver.cu"));
  EXPECT_LT(run.total("bytes_moved"), run.total("bytes_requested") / 4);
}

TEST(report, covers_the_linked_api) {
  const Reported run({build_path("bin/cli_linked")});
  std::map<std::string, Json> sites;
  for (const Json& site : run.report.at("sites")) sites[site.at("call")] = site;
  EXPECT_EQ(sites.size(), 1);
  EXPECT_EQ(sites["gpuvm_kernel_end"].at("function"), "main");
  EXPECT_EQ(sites["gpuvm_kernel_end"].at("faults"), 1);
  EXPECT_EQ(sites["gpuvm_kernel_end"].at("verdict"), "partly read by the host");
}

TEST(report, gives_modules_and_addresses_without_debug_information) {
  const Scratch scratch;
  ASSERT_EQ(shell(R"(strip -o "$2" "$1")", {workloads(), scratch.path("stripped")}).exit_status, 0);
  const Json site = Reported({scratch.path("stripped")}).report.at("sites").at(0);
  EXPECT_EQ(site.at("module"), scratch.path("stripped"));
  EXPECT_GT(site.at("address"), 0);
  EXPECT_TRUE(site.at("line").is_null());
}

TEST(report, sites_timeline_and_trace_add_up_to_the_totals) {
  const Reported run({workloads()});
  EXPECT_EQ(run.report.at("version"), 1);
  EXPECT_EQ(run.total("bytes_requested"), bytes_of_all);
  for (const char* key : {"bytes_requested", "bytes_moved", "faults"}) {
    const std::vector<uint64_t> slices = run.report.at("timeline").at(key);
    EXPECT_EQ(std::accumulate(slices.begin(), slices.end(), uint64_t{0}), run.total(key)) << key;
    EXPECT_EQ(sum(run.report.at("sites"), key), run.total(key)) << key;
  }
  const Json trace = Json::parse(run.scratch.read("t"));
  std::map<std::string, uint64_t> events;
  Json details;
  for (const Json& event : trace.at("traceEvents")) {
    ++events[event.at("cat")];
    details.push_back(event.at("args"));
    EXPECT_THAT(event.at("args").at("site"), HasSubstr("workloads.cpp:"));
  }
  EXPECT_EQ(events["transfer"], run.total("calls"));
  EXPECT_EQ(events["fault"], run.total("faults"));
  EXPECT_EQ(sum(details, "bytes_moved"), run.total("bytes_moved"));
}

// PoCL logs each read and write that it completes, whoever asked for it. As a CPU device, it would get none for
// copies to and from shadows. The mock makes those of pinned pages itself.
static void expect_moved_as_logged(const char* setting, bool may_pin) {
  SCOPED_TRACE(setting);
  const Scratch scratch;
  const Reported run({workloads()},
                     {"GPUVM_POLICY=lazy", setting, may_pin ? "GPUVM_PIN_BUDGET=1G" : "GPUVM_PIN_BUDGET=0",
                      "GPUVM_TEST_PLATFORM=", "OCL_ICD_VENDORS=" + build_path("lib/libmock_gpu.so"),
                      "POCL_TRACING=text", "POCL_TRACING_OPT=" + scratch.path("log")});
  const std::string log = scratch.read("log");
  const std::regex transfer("(read|write)_buffer . complete.*size=([0-9]+)");
  std::map<std::string, uint64_t> moved;
  for (std::sregex_iterator match(log.begin(), log.end(), transfer), end; match != end; ++match)
    moved[(*match)[1]] += std::stoull((*match)[2]);
  const uint64_t pinned = run.total("pinned_bytes_moved");
  if (pinned > 0) {
    EXPECT_EQ(run.total("download_bytes_moved") + run.total("upload_bytes_moved"),
              moved["read"] + moved["write"] + pinned);
    return;
  }
  EXPECT_GT(moved["read"], bytes_of_workload);
  EXPECT_EQ(run.total("download_bytes_moved"), moved["read"]);
  EXPECT_EQ(run.total("upload_bytes_moved"), moved["write"]);
}

TEST(report, moved_bytes_are_those_that_the_driver_moved) {
  for (const char* setting :
       {"GPUVM_POLICY=off", "GPUVM_POLICY=auto", "GPUVM_PUBLISHER=remap", "GPUVM_PUBLISHER=stop"})
    for (const bool may_pin : {false, true}) expect_moved_as_logged(setting, may_pin);
}

TEST(report, charges_the_cpp_layers_calls_to_the_programs_lines) {
  const Json sites = Reported({build_path("bin/kernel-chain")}).report.at("sites");
  const auto begins = [](const Json& site) { return site.at("call") == "gpuvm_kernel_begin"; };
  ASSERT_GT(std::count_if(sites.begin(), sites.end(), begins), 0);
  for (const Json& site : sites) EXPECT_THAT(site.at("file").dump(), Not(HasSubstr("gpuvm.hpp")));
}

TEST(report, merges_child_processes) {
  const Reported run({"sh", "-c", R"("$0" & cd / && "$0"; wait)", workloads()});
  EXPECT_EQ(run.total("bytes_requested"), 2 * bytes_of_all);
  EXPECT_EQ(run.site("unchanged", "clEnqueueWriteBuffer").at("calls"), 40);
}

TEST(report, outlives_a_crash_and_an_interruption) {
  const Reported killed({workloads(), std::to_string(SIGKILL)});
  const Reported interrupted({"sh", "-c", R"("$0"; (kill -TERM $PPID); exec sleep 50)", workloads()});
  for (const auto& [run, signal] : {std::pair{&killed, SIGKILL}, {&interrupted, SIGTERM}}) {
    EXPECT_EQ(run->outcome.signal, signal);
    EXPECT_EQ(run->report.at("signal"), signal);
    EXPECT_EQ(sum(run->report.at("sites"), "bytes_requested"), bytes_of_all);
  }
}

}  // namespace
}  // namespace cli_test

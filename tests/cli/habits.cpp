// What a report and the summary say of each habit in programs/habits.cpp.
#include "reported.h"

namespace cli_test {
namespace {

constexpr uint64_t array_bytes = 4 << 20;

Words on_discrete_gpu() {
  return {"GPUVM_POLICY=lazy", "GPUVM_TEST_PLATFORM=", "OCL_ICD_VENDORS=" + build_path("lib/libmock_gpu.so")};
}

struct Habit : Reported {
  explicit Habit(const char* name, const Words& environment = {"GPUVM_POLICY=lazy"})
      : Reported({build_path("bin/cli_habits"), name}, environment) {
    EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  }

  bool is_at(const Json& place, const std::string& name) const {
    return ("\n" + outcome.output).find("\n" + name + " " + place.at("line").dump() + "\n") !=
           std::string::npos;
  }

  // The site whose stack has that line.
  Json from(const std::string& name) const {
    for (const Json& site : report.at("sites"))
      for (const Json& place : site.at("stack"))
        if (place.at("file").dump().ends_with("habits.cpp\"") && is_at(place, name)) return site;
    throw std::runtime_error("no site for " + name + " in " + report.at("sites").dump(1));
  }
};

TEST(habits, two_calls_through_one_helper_show_where_they_part) {
  const Habit run("helper");
  ASSERT_EQ(run.report.at("sites").size(), 2);
  for (const auto& [name, verdict] : {std::pair{"weights", "uploaded unchanged"}, {"input", "needed"}}) {
    const Json site = run.from(name);
    EXPECT_THAT(site.at("function"), HasSubstr("send"));
    EXPECT_EQ(site.at("calls"), 10);
    EXPECT_EQ(site.at("verdict"), verdict);
    ASSERT_EQ(site.at("called_from").size(), 1);
    EXPECT_TRUE(run.is_at(site.at("called_from").at(0), name)) << site.dump(1);
  }
}

TEST(habits, the_first_touch_is_the_programs_commonest_line) {
  for (const char* publisher : {"GPUVM_PUBLISHER=remap", "GPUVM_PUBLISHER=stop"}) {
    const Habit run("touches", {"GPUVM_POLICY=lazy", publisher});
    for (const std::string name : {"copied", "saved", "changed"}) {
      const Json site = run.from(name);
      EXPECT_TRUE(run.is_at(site.at("first_touch"), name + " touch")) << site.dump(1);
      EXPECT_EQ(site.at("first_touch").at("access"), name == "changed" ? "write" : "read");
    }
    EXPECT_THAT(run.from("copied").at("advice"),
                HasSubstr("habits.cpp:" + run.from("copied").at("first_touch").at("line").dump()));
    EXPECT_EQ(run.from("summed").at("first_touch").at("function"), "read_with_wrong_frame");
  }
}

TEST(habits, finding_a_touch_allocates_nothing) {
  EXPECT_THAT(Habit("registers_frames").from("result").at("first_touch").at("function"),
              HasSubstr("registers_frames"));
}

TEST(habits, recording_fits_the_small_stack_of_a_fibre) {
  const Reported run({build_path("bin/guard_test"), "--case", "fault_stacks.serve_the_guards_too/lazy_remap"});
  EXPECT_EQ(run.outcome.exit_status, 0) << run.outcome.describe();
  EXPECT_THAT(run.report.at("sites").dump(), HasSubstr(R"("access":"read")"));
}

TEST(habits, each_part_of_an_array_is_charged_to_its_own_download) {
  const Habit run("halves");
  EXPECT_EQ(run.from("read").at("verdict"), "needed");
  EXPECT_LE(run.from("read").at("bytes_moved"), run.from("read").at("bytes_requested"));
  EXPECT_EQ(run.from("unread").at("verdict"), "never read by the host");
  EXPECT_TRUE(run.from("unread").at("first_touch").is_null());
}

TEST(habits, each_kind_of_memory_has_its_own_reason) {
  const Habit run("other_memory");
  EXPECT_THAT(run.from("file").at("explanation"), HasSubstr("a file mapping"));
  EXPECT_THAT(run.from("pinned").at("explanation"), HasSubstr("own pinned"));
  EXPECT_EQ(run.from("pinned").at("bytes_requested"), array_bytes);
  EXPECT_THAT(run.report.at("estimate"), HasSubstr("leaves out the program's copying"));
  EXPECT_THAT(run.from("stack").at("explanation"), HasSubstr("on the stack"));
}

TEST(habits, maps_are_counted_apart_from_transfers) {
  const Habit run("maps");
  EXPECT_EQ(run.total("maps"), 10);
  EXPECT_EQ(run.total("bytes_mapped"), 10 * array_bytes);
  EXPECT_EQ(run.total("bytes_moved"), 0);
  EXPECT_EQ(run.report.at("sites").at(0).at("call"), "clEnqueueMapBuffer");
  EXPECT_THAT(run.report.at("headline"), HasSubstr("maps its buffers"));
  EXPECT_THAT(run.outcome.errors, HasSubstr("(40.0 MiB) mapped by the program"));
}

TEST(habits, copies_of_svm_are_transfers) {
  const Habit run("svm");
  EXPECT_EQ(run.total("upload_bytes_requested"), 10 * array_bytes);
  EXPECT_EQ(run.total("download_bytes_moved"), array_bytes);
  EXPECT_THAT(run.outcome.errors, HasSubstr("(44.0 MiB) passed through: a copy of shared virtual memory"));
}

TEST(habits, what_ended_protection_is_named) {
  const Habit forks("forks"), evicts("evicts", {"GPUVM_POLICY=lazy", "GPUVM_DEVICE_BUDGET=9M"});
  const Habit calls_back("calls_back", on_discrete_gpu());
  for (const char* name : {"result", "weights"}) {
    EXPECT_TRUE(forks.is_at(forks.from(name).at("protection_ended_at"), "cause"));
    EXPECT_THAT(forks.from(name).at("explanation"), HasSubstr("a fork at habits.cpp:"));
  }
  for (const auto& [run, cause] :
       {std::pair{&forks, "a fork"}, {&evicts, "an eviction"}, {&calls_back, "a callback"}}) {
    EXPECT_EQ(run->from("result").at("verdict"), "fetched early");
    EXPECT_THAT(run->from("result").at("explanation"), HasSubstr(cause));
    EXPECT_EQ(run->from("weights").at("verdict"), "sent again");
    EXPECT_THAT(run->from("weights").at("explanation"), HasSubstr(cause));
    EXPECT_THAT(run->outcome.errors, HasSubstr(std::string("fetched early, because of ") + cause));
  }
}

TEST(habits, a_run_without_transfers_says_how_far_it_got) {
  const Reported no_gpu({"true"});
  const Habit no_kernel("no_kernel"), only_kernels("only_kernels");
  for (const auto& [run, words] : {std::pair<const Reported*, const char*>{&no_gpu, "never used a GPU"},
                                   {&no_kernel, "ran no kernel"},
                                   {&only_kernels, "ran kernels, but made no transfers"}}) {
    EXPECT_THAT(run->report.at("headline"), HasSubstr(words));
    EXPECT_THAT(run->outcome.errors, HasSubstr(words));
  }
  EXPECT_EQ(only_kernels.total("kernels"), 1);
}

TEST(habits, warm_up_and_a_device_in_host_memory_are_explained) {
  const Habit run("touches", {"GPUVM_POLICY=auto"});
  EXPECT_THAT(run.outcome.errors, HasSubstr("passed through: warm-up"));
  EXPECT_THAT(run.outcome.errors, Not(HasSubstr("too small")));
  for (const std::string& text : {run.outcome.errors, run.report.at("notes").dump()})
    EXPECT_THAT(text, testing::ContainsRegex("shares the host's memory.*--policy lazy"));
}

TEST(habits, the_summary_gives_a_percentage_the_peaks_the_time_and_the_path) {
  const Habit in_host("helper"), discrete("helper", on_discrete_gpu());
  EXPECT_THAT(
      in_host.outcome.errors,
      testing::ContainsRegex("44.9% of the bytes did not have to move; peak extra memory: [0-9]+ bytes "
                             "\\(8.0 MiB\\) on the host, 0 bytes on the device\n"
                             "gpuvm: Transfers took .*\ngpuvm: Estimate: .*report written to .*r.json"));
  EXPECT_EQ(in_host.total("peak_extra_host_bytes") >> 20, 8);
  EXPECT_EQ(discrete.total("peak_extra_device_bytes") >> 20, 8);
}

TEST(habits, a_linked_program_that_keeps_its_data_on_the_device_wastes_nothing) {
  const Reported run({build_path("bin/kernel-chain")});
  EXPECT_THAT(run.report.at("sites").dump(), HasSubstr("resident"));
  for (const Json& site : run.report.at("sites"))
    EXPECT_THAT(site.at("verdict"), testing::AnyOf("resident", "needed", "partly read by the host"))
        << site.dump(1);
  EXPECT_EQ(run.report.at("totals").at("estimated_seconds_saved_by_change"), 0);
}

}  // namespace
}  // namespace cli_test

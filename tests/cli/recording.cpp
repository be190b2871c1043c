// The recording at its limits, and the tool's reading of one that a program has written over.
#include <sys/stat.h>

#include <random>

#include "cli/json.h"
#include "cli/report/estimate.h"
#include "cli/report/ownership.h"
#include "cli/report/report.h"
#include "cli/report/verdict.h"
#include "cli/shared_memory.h"
#include "os/range.h"
#include "os/thread.h"
#include "stats/call_site.h"
#include "tool.h"

namespace cli_test {
namespace {

using namespace gpuvm;
using cli::Json;

class Recorded : public testing::Test {
 protected:
  Recorded() {
    memory->start = os::now_ns();
    memory->wants_events = 1;
    recording = &*memory;
  }
  ~Recorded() override { recording = nullptr; }

  static void upload(const std::string& call, uint64_t bytes) {
    const CallScope scope(call.c_str());
    count(Counter::upload_requested, bytes);
  }

  // Parsing checks the syntax and the encoding.
  std::pair<Json, Json> report_and_trace(uint64_t nanoseconds) {
    const Words command{"program"};
    const cli::Outcome outcome;
    const cli::FinishedRun run{command, outcome, own_counters(), *memory, nanoseconds};
    const std::string report = cli::json_report(run, symbols);
    std::string trace;
    cli::write_trace(run, symbols, [&](std::string_view bytes) { trace += bytes; });
    EXPECT_EQ((report + trace).find('<'), std::string::npos);
    return {Json::parse(report), Json::parse(trace)};
  }

  cli::SharedMemory<Recording> memory;
  cli::Symbols symbols;
};

TEST_F(Recorded, loses_no_bytes_when_the_sites_run_out) {
  constexpr int sites = 6000;
  for (int site = 0; site < sites; ++site) upload(std::to_string(site), 1);
  const auto recorded = cli::read_sites(*memory);
  cli::Figures all;
  for (const auto& [id, site] : recorded) all.add(site.figures);
  EXPECT_EQ(all.requested(), sites);
  EXPECT_GT(recorded.size(), 4000);
  EXPECT_EQ(recorded.at(0).figures.requested(), sites - (recorded.size() - 1));
}

TEST_F(Recorded, trusts_the_time_of_a_call_once_every_queue_with_a_kernel_has_ended) {
  const auto *const one = reinterpret_cast<const void*>(0x1000), *const other =
                                                                     reinterpret_cast<const void*>(0x2000);
  SiteScope::note_kernel_in(one);
  SiteScope::note_end_of(other);
  upload("behind", 1);
  SiteScope::note_end_of(one);
  upload("clear", 1);
  const auto sites = cli::read_sites(*memory);
  ASSERT_EQ(sites.size(), 2);
  for (const auto& [id, site] : sites)
    EXPECT_EQ(site.figures.calls_behind_kernels, site.call == "behind") << site.call;
}

TEST_F(Recorded, counts_the_events_that_find_no_room) {
  memory->event_count = memory->events.size() - 2;
  for (int call = 0; call < 5; ++call) upload("upload", 1);
  const Json trace = report_and_trace(1).second;
  EXPECT_EQ(trace.at("traceEvents").size(), 2);
  EXPECT_EQ(trace.at("otherData").at("events_left_out"), 3);
}

TEST_F(Recorded, keeps_a_year_in_one_timeline) {
  constexpr uint64_t day = 86'400'000'000'000;
  upload("upload", 1);
  memory->start -= 100 * day;
  upload("upload", 2);
  const cli::Timeline timeline = cli::read_timeline(*memory, 365 * day);
  EXPECT_THAT(timeline.requested.size(), testing::AllOf(testing::Gt(128), testing::Le(256)));
  EXPECT_EQ(timeline.requested[0], 1);
  EXPECT_EQ(timeline.requested[100 * day / timeline.slice_nanoseconds], 2);
}

TEST_F(Recorded, survives_any_bytes_in_the_recording) {
  const Scratch scratch;
  ASSERT_EQ(mkfifo(scratch.path("fifo").c_str(), 0600), 0);
  const Words paths{build_path("bin/cli_workloads"),       scratch.path("fifo"), scratch.path(), "/dev/zero",
                    scratch.write("cut", "\177ELF\2\1\1"), "</script>\xff\"\n"};
  for (size_t index = 0; index < paths.size(); ++index)
    paths[index].copy(memory->modules[index + 1].path.data(), paths[index].size());

  std::mt19937_64 random(1);
  const auto number = [&] { return random() >> random() % 64; };
  const auto scribble = [&](auto& object) {
    auto* bytes = reinterpret_cast<unsigned char*>(&object);
    const size_t begin = random() % sizeof object, size = 1 + random() % (sizeof object - begin);
    const int kind = static_cast<int>(random() % 3);
    std::generate_n(bytes + begin, size, [&] { return kind == 2 ? random() : -kind; });
  };
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    Recording::Site& site = memory->sites[random() % 16];
    scribble(site);
    site.stack = site.touches[0].stack = random() % 16;
    Recording::Frames& frames = memory->stacks[random() % 16].frames;
    scribble(frames);
    for (Recording::Frame& frame : std::span(frames.native).first(random() % 8))
      frame = {static_cast<uint32_t>(random() % 16), static_cast<uint32_t>(random() % 0x8000)};
    for (Recording::ScriptFrame& frame : std::span(frames.script).first(random() % 3))
      frame = {static_cast<uint32_t>(random() % 16), static_cast<uint32_t>(number())};
    Recording::ScriptFunction& function = memory->functions[random() % 16];
    scribble(function);
    if (round % 2) function.module = random() % 16;
    site.counters[random() % site.counters.size()] = number();
    scribble(memory->modules[8 + random() % 8]);
    scribble(memory->timeline[random() % memory->timeline.size()]);
    Recording::Event& event = memory->events[random() % 32];
    scribble(event);
    event.work = static_cast<Work>(random() % 6);
    memory->event_count = round % 50 ? 32 : random();

    const auto [report, trace] = report_and_trace(number());
    ASSERT_LE(report.at("sites").size(), 16);
    ASSERT_LE(report.at("timeline").at("faults").size(), 256);
    ASSERT_LE(trace.at("traceEvents").size(), 32);
  }
}

TEST(verdicts, claim_nothing_about_bytes_that_were_fetched_unasked) {
  cli::Figures site;
  site.download_requested = site.deferred = site.moved = site.fetched[Need::eviction] = MiB;
  EXPECT_EQ(cli::judge(site, {}).words, "fetched early");
  EXPECT_EQ(cli::judge(site, {}).waste, 0);
  site.download_requested = site.deferred = 10 * MiB;
  EXPECT_THAT(cli::judge(site, {}).explanation,
              HasSubstr("10% of it was fetched when protection ended, because of an eviction"));
  EXPECT_DOUBLE_EQ(cli::judge(site, {}).waste, 0.9);
}

TEST(verdicts, drop_no_download_that_may_be_in_use) {
  cli::Figures site;
  site.download_requested = site.deferred = MiB;
  EXPECT_EQ(cli::judge(site, {}).advice, "Drop this download.");
  site.download_requested += 100;
  EXPECT_THAT(cli::judge(site, {}).explanation, HasSubstr("cannot see reads of its first and last elements"));
  site.round_trip = MiB / 4;
  EXPECT_EQ(cli::judge(site, {}).words, "round trip");
}

TEST(verdicts, explain_more_bytes_than_were_asked_for) {
  cli::Figures site;
  site.calls = 1;
  site.download_requested = site.deferred = MiB;
  site.moved = site.fetched[Need::host] = MiB + 100;
  EXPECT_THAT(cli::judge(site, {}).explanation, HasSubstr("whole pages"));
  site.moved = 2 * MiB;
  EXPECT_THAT(cli::judge(site, {}).explanation, HasSubstr("other parts of the same array"));
}

// One download of a gigabyte, in a call that lasts a minute.
struct Estimates : testing::Test {
  static constexpr uint64_t giga = 1'000'000'000;
  cli::Figures site;

  Estimates() {
    site.calls = 1;
    site.download_requested = giga;
    site.held_up_nanoseconds = 60 * giga;
  }
  void wait_for_a_kernel() {
    site.calls_behind_kernels = 1, site.nanoseconds_behind_kernels = std::exchange(site.held_up_nanoseconds, 0);
  }
  cli::Estimate estimate(bool shares_host_memory = false) const {
    const cli::Speeds speeds{.call = 0.5, .byte = 2e-9, .fresh_byte = 4e-9, .pinned_byte = 1e-9};
    return cli::estimate_time(site, cli::judge(site, {}), speeds, shares_host_memory);
  }
};

TEST_F(Estimates, take_the_time_of_a_call_unless_it_may_have_waited_for_a_kernel) {
  site.moved = site.bypassed[Bypass::policy_off] = giga;
  EXPECT_DOUBLE_EQ(estimate().in_this_run, 60);
  EXPECT_DOUBLE_EQ(estimate().saved_by_gpuvm(), 0);
  wait_for_a_kernel();
  EXPECT_DOUBLE_EQ(estimate().in_this_run, 2.5);
  EXPECT_DOUBLE_EQ(estimate().saved_by_gpuvm(), 0);
}

TEST_F(Estimates, price_what_was_not_moved) {
  wait_for_a_kernel();
  site.deferred = site.device_copied = giga;
  EXPECT_DOUBLE_EQ(estimate().saved_by_gpuvm(), 2);
  EXPECT_DOUBLE_EQ(estimate().saved_by_change, 2.5);
  EXPECT_DOUBLE_EQ(estimate(true).saved_by_gpuvm(), 0);
}

TEST_F(Estimates, price_pins_and_fresh_pages) {
  wait_for_a_kernel();
  site.moved = site.direct = site.pinned = site.into_fresh_pages = site.bypassed[Bypass::does_not_pay] = giga;
  EXPECT_DOUBLE_EQ(estimate().in_this_run, 1.5);
  EXPECT_DOUBLE_EQ(estimate().in_plain_run, 6.5);
  EXPECT_DOUBLE_EQ(estimate().saved_by_change, 0);
}

TEST_F(Estimates, count_faults_without_their_waits_and_copies_in_the_background) {
  site.held_up_nanoseconds = 10 * giga;
  site.wait_nanoseconds = 7 * giga;
  site.in_background = giga;
  EXPECT_DOUBLE_EQ(estimate().in_this_run, 3 + 2);
}

cli::Location in_python(const char* file) { return {"work", file, 1, "", 0, true}; }

TEST(places, in_python_are_the_users_or_else_the_nearest_package) {
  const cli::Location torch = in_python("/venv/lib/python3.12/site-packages/torch/nn/module.py"),
                      package = in_python("/usr/lib/python3/dist-packages/pyFAI/app.py"),
                      standard = in_python("/opt/lib/python3.14t/threading.py"),
                      frozen = in_python("<frozen runpy>"), made = in_python("<pyopencl invoker for 'add'>"),
                      native{"solve", "/app/solve.cpp", 7, "/app/solve.so"};
  for (const char* own :
       {"/app/run.py", "/app/torch/run.py", "<stdin>", "<string>", "<ipython-input-3-ab>", "<dynamic-code>"})
    EXPECT_EQ(cli::user_location({native, made, torch, package, standard, in_python(own), frozen}).file, own);
  EXPECT_EQ(cli::user_location({made, torch, standard, package, frozen}), package);
  EXPECT_EQ(cli::user_location({torch, standard}), torch);
}

TEST(places, leave_out_the_loader_in_a_wheel) {
  const cli::Location own{"solve", "/app/solve.cpp", 7, "/app/run"};
  EXPECT_EQ(cli::from_entry_point({{"", "", 0, "/venv/pyopencl.libs/libOpenCL-4f2ed7c0.so.1.0.0"}, own}).size(),
            1);
}

TEST(places, the_users_own_comes_before_bindings_and_unnamed_code) {
  const cli::Location own{"solve", "/app/solve.cpp", 7, "/app/run"};
  const cli::Location copied_header{"enqueueReadBuffer", "/app/CL/opencl.hpp", 9, "/app/run"};
  const cli::Location binding{"boost::compute::copy", "", 0, "/app/run"};
  const cli::Location unnamed{"", "", 0, "/usr/lib/libcv.so"}, exported{"cv::add", "", 0, "/usr/lib/libcv.so"};
  const cli::Location interpreter{"Py_Main", "", 0, "/usr/bin/python3"};
  EXPECT_EQ(cli::user_location({unnamed, copied_header, binding, own}), own);
  EXPECT_EQ(cli::user_location({unnamed, exported, interpreter}), exported);
  EXPECT_EQ(cli::user_location({unnamed, interpreter}), unnamed);
}

cli::Location without_line(const char* function, const char* module = "/app/run") {
  return {function, "", 0, module};
}

using Stack = std::vector<cli::Location>;

TEST(places, the_insides_of_cudas_libraries_are_left_out) {
  const cli::Location own{"solve", "/app/solve.cu", 7, "/app/run"},
      entry = without_line("cudaMemcpyAsync_ptsz");
  for (const char* inner : {"libcudart_static_4d8b33a1", "__cudart634", ""})
    EXPECT_EQ(cli::from_entry_point({without_line(inner), entry, own}), (Stack{entry, own}));

  const char* cublas = "/venv/nvidia/libcublas.so.13";
  const Stack through_cublas{without_line("", cublas), without_line("cublasSetMatrix", cublas), own};
  EXPECT_EQ(cli::from_entry_point(through_cublas), (Stack{through_cublas[1], own}));
  EXPECT_EQ(cli::user_location(through_cublas), own);
  EXPECT_EQ(cli::user_location({entry}), entry);
}

TEST(places, the_programs_own_names_may_look_like_cudas) {
  const cli::Location entry = without_line("cudaMemcpy"), main = without_line("main");
  for (const cli::Location& own :
       {cli::Location{"cudaUpload", "/app/io.c", 3, "/app/run"}, without_line("cudaUpload(float*)"),
        without_line("cuda_upload"), without_line("upload(thrust::host_vector<int>&)"),
        without_line("upload", "/app/libcuda_helpers.so")})
    EXPECT_EQ(cli::user_location(cli::from_entry_point({entry, own, main})), own);
}

TEST(places, the_caller_of_cuda_comes_before_thrust_and_the_interpreter) {
  const cli::Location entry = without_line("cudaMemcpyAsync", "/venv/libcudart-9335f6a2.so.12");
  const cli::Location own{"solve", "/app/solve.cu", 7, "/app/run"};
  const cli::Location header{"copy_n", "/usr/local/cuda/include/cccl/thrust/detail/copy.inl", 9, "/app/run"};
  EXPECT_EQ(cli::user_location({entry, header, without_line("void thrust::copy<int*>(int*)"), own}), own);

  const cli::Location interpreter = without_line("Py_Main", "/usr/bin/python3");
  for (const char* module : {"/venv/libtorch_cuda.so", "/usr/lib/libtorch_cuda.so"}) {
    const cli::Location torch = without_line("at::native::copy_kernel_cuda(bool)", module);
    EXPECT_EQ(cli::user_location({entry, torch, interpreter}), torch);
  }
}

}  // namespace
}  // namespace cli_test

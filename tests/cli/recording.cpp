// The recording at its limits, and the tool's reading of one that a program has written over.
#include <sys/stat.h>

#include <random>

#include "cli/json.h"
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
    for (Recording::Frame& frame : std::span(site.stack).first(random() % 8))
      frame = {static_cast<uint32_t>(random() % 16), static_cast<uint32_t>(random() % 0x8000)};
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
  site.download_requested = site.deferred = site.moved = MiB;
  EXPECT_EQ(cli::judge(site).words, "fetched early");
  site.download_requested = site.deferred = 10 * MiB;
  EXPECT_THAT(cli::judge(site).explanation, HasSubstr("10% of it was fetched when protection ended"));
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

// The ranks of a job on the mock CUDA driver: pins among peers, and the budgets that they share.
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "cuda/program/gpu.h"
#include "ranks/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

constexpr size_t large = 8 * MiB;
constexpr const char* two_here =
    "OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=2;OMPI_COMM_WORLD_LOCAL_SIZE=2;GPUVM_DEVICE_BUDGET=16M;"
    "GPUVM_PIN_BUDGET=16M";

void frames(Gpu gpu, int count) {
  for (; count > 0; --count) {
    gpu.words = {static_cast<Word*>(malloc(gpu.bytes)), words_in(gpu.bytes)};
    gpu.round_trips(1);
    free(gpu.words.data());
  }
}

// The case runs again, as one process of the job that this one names. Ranks that are given a device use it, and
// stop until they are killed.
pid_t start_rank(const std::string& name, const std::string& job, const char* device) {
  setenv("PMIX_NAMESPACE", job.c_str(), 1);
  setenv("RANK_DEVICE", device, 1);
  std::string path = own_path(), option = "--case", full_name = "budgets." + name;
  char* const arguments[] = {path.data(), option.data(), full_name.data(), nullptr};
  pid_t rank = 0;
  REQUIRE(posix_spawn(&rank, path.c_str(), nullptr, nullptr, arguments, environ) == 0);
  return rank;
}

class Neighbour {
 public:
  Neighbour(const std::string& job, const char* device) : pid_(start_rank("of_a_card", job, device)) {
    int status = 0;
    REQUIRE(waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status));
  }
  Neighbour(const Neighbour&) = delete;
  ~Neighbour() { kill(pid_, SIGKILL), waitpid(pid_, nullptr, 0); }

 private:
  pid_t pid_;
};

// Of four results of a quarter of the budget each.
size_t results_that_stay(const Gpu& gpu) {
  std::vector<Gpu> results;
  for (Word seed = 0; seed < 4; ++seed) results.emplace_back(gpu.another()).receive(seed);
  size_t stayed = 0;
  for (Word seed = 0; seed < 4; ++seed) {
    const Counters before = Counters::now();
    REQUIRE(holds(results[seed].words, seed));
    stayed += before.since().faults > 0;
    free(results[seed].words.data());
  }
  return stayed;
}

size_t open_zero_devices() {
  std::error_code gone;
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                               [&](const auto& entry) { return read_symlink(entry, gone) == "/dev/zero"; });
}

}  // namespace

CASE(pinned, cuda_frames_move_by_pins, .modes = mode::mock_cuda_lazy | mode::mock_cuda_auto,
     .environment = "PMI_RANK=0;PMI_SIZE=2", .says = "other MPI processes") {
  REQUIRE(call<int>(load_mock("libmpi.so"), "MPI_Init") == 0);
  const Gpu gpu(0, large);
  need_pins();
  frames(gpu, 5);
  const Counters before = Counters::now();
  frames(gpu, 3);
  REQUIRE_THAT(before.since().pinned, ==, 6 * large);
  REQUIRE_THAT(Counters::now().deferred + Counters::now().faults, ==, 0);
}

CASE(pinned, a_block_outlives_its_context, .modes = mode::mock_cuda_lazy,
     .environment = "PMI_RANK=0;PMI_SIZE=2", .says = "other MPI processes") {
  REQUIRE(call<int>(load_mock("libmpi.so"), "MPI_Init") == 0);
  const Gpu first = Gpu::in_own_context(0, large);
  need_pins();
  frames(first, 2);
  CUDA("cuCtxDestroy_v2", first.context);
  const Counters before = Counters::now();
  frames(Gpu::in_own_context(0, large), 4);
  REQUIRE_THAT(before.since().pinned, >=, 2 * large);
}

CASE(budgets, of_a_card, .modes = mode::mock_cuda_lazy, .environment = two_here) {
  const char* const device = getenv("RANK_DEVICE");
  if (!device) return require_success(start_rank("of_a_card", std::to_string(getpid()), ""));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (*device) return Gpu(*device - '0').defer(1), void(raise(SIGSTOP));

  const std::string job = std::to_string(getppid());
  const Gpu gpu;
  const Neighbour on_other_card(job, "1"), of_other_job(job + "b", "0");
  REQUIRE_THAT(results_that_stay(gpu), ==, 4);
  {
    const Neighbour on_this_card(job, "0");
    REQUIRE_THAT(results_that_stay(gpu), ==, 2);
  }
  REQUIRE_THAT(results_that_stay(gpu), ==, 4);
  REQUIRE_THAT(open_zero_devices(), ==, 0);
}

CASE(budgets, of_pins, .modes = mode::mock_cuda_lazy,
     .environment = "RANK=0;WORLD_SIZE=4;LOCAL_WORLD_SIZE=2;GPUVM_PIN_BUDGET=20M") {
  const Gpu gpu(0, large), other = gpu.another();
  need_pins();
  gpu.round_trips(4);
  const Counters before = Counters::now();
  REQUIRE_THAT(before.pinned, >, 0);
  other.round_trips(4);
  REQUIRE_THAT(before.since().pinned, ==, 0);
}

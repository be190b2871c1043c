// Forks, system calls and exits while results are on the device.
#include <sys/mman.h>

#include <thread>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

CASE(forks, give_the_child_the_results) {
  const Gpu gpu;
  for (Word seed = 1; seed < 4; ++seed) {
    gpu.defer(seed);
    in_child([&] { REQUIRE(holds(gpu.words, seed)), fill(gpu.words, 8); });
    REQUIRE(gpu.uploads_as(seed));
    fill(gpu.words, 9);
    REQUIRE(gpu.uploads_as(9));
  }
}

CASE(forks, leave_the_child_the_drivers_error, .modes = once) {
  const Gpu gpu;
  gpu.defer(1);
  in_child([&] {
    REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data, gpu.bytes), ==, not_initialized);
    REQUIRE(holds(gpu.words, 1));
    free(gpu.words.data());
  });
  REQUIRE(holds(gpu.words, 1));
}

CASE(forks, before_the_driver_starts_leave_it_to_the_child, .modes = once) {
  if (!driver_handle()) skip("there is no CUDA driver");
  REQUIRE(dlsym(driver_handle(), "cuMemcpyHtoD_v2"));
  in_child([] { Gpu().round_trips(2); });
  REQUIRE(holds(Gpu().defer(1), 1));
}

CASE(forks, keep_pinned_arrays_right, .environment = "GPUVM_DEVICE_BUDGET=0") {
  const Gpu gpu(0, 8 * MiB);
  gpu.round_trips(3);
  gpu.receive(1);
  std::array<int, 2> pipe_ends{};
  REQUIRE(pipe(pipe_ends.data()) == 0);
  char signal = 0;
  const pid_t child = fork();
  if (child == 0) _exit(read(pipe_ends[0], &signal, 1) != 1 || !holds(gpu.words, 1));
  gpu.receive(2);
  gpu.round_trips(2);
  REQUIRE(write(pipe_ends[1], &signal, 1) == 1);
  require_success(child);
}

CASE(system_calls, write_a_result_and_read_a_source) {
  const Gpu gpu;
  const int file = memfd_create("saved", 0);
  REQUIRE_THAT(write(file, gpu.defer(1).data(), gpu.bytes), ==, gpu.bytes);
  REQUIRE_THAT(pread(file, gpu.share(2).data(), gpu.bytes, 0), ==, gpu.bytes);
  REQUIRE(gpu.uploads_as(1));
}

CASE(exits, with_results_unread_and_a_kernel_running) {
  const Gpu gpu;
  gpu.defer(1), gpu.another().share(2);
  gpu.dawdle();
  exit(0);
}

// It runs after any handler that the driver or gpuvm has registered.
CASE(exits, run_an_early_handler_that_reads_a_result) {
  static Words result;
  REQUIRE(atexit([] { REQUIRE(holds(result, 1)); }) == 0);
  result = Gpu().defer(1);
  exit(0);
}

CASE(exits, run_a_handler_that_copies_and_releases_the_context) {
  static const Gpu gpu;
  const auto handler = [] {
    REQUIRE(gpu.uploads_as(1));
    gpu.receive(2);
    CUDA("cuDevicePrimaryCtxRelease_v2", 0);
    REQUIRE(holds(gpu.words, 2));
  };
  REQUIRE(atexit(handler) == 0);
  gpu.defer(1);
  exit(0);
}

CASE(exits, while_another_thread_copies) {
  static const Gpu gpu;
  static std::atomic<int> copies = 0;
  std::thread([] {
    for (gpu.make_current(); !try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data, gpu.bytes);) ++copies;
  }).detach();
  await([] { return copies > 3; });
  exit(0);
}

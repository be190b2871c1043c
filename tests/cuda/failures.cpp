// Bad calls, and kernels that fail.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

// In each state of the array, the call gives the error and changes neither side.
template <class Call>
void check_refused(const Gpu& gpu, int error, Call call) {
  for (const auto state : {&Gpu::defer, &Gpu::share}) {
    (gpu.*state)(1);
    gpu.fill(gpu.data, 2);
    REQUIRE_THAT(call(), ==, error);
    REQUIRE(gpu.holds(gpu.data, 2) && holds(gpu.words, 1));
  }
}

void check_both_ways_refused(const Gpu& gpu, int error, Address device, size_t bytes) {
  Word* const host = gpu.words.data();
  check_refused(gpu, error, [&] { return try_cuda("cuMemcpyDtoH_v2", host, device, bytes); });
  check_refused(gpu, error, [&] { return try_cuda("cuMemcpyHtoD_v2", device, host, bytes); });
  check_refused(gpu, error, [&] { return try_cuda("cuMemcpyDtoHAsync_v2", host, device, bytes, nullptr); });
  check_refused(gpu, error, [&] { return try_cuda("cuMemcpyHtoDAsync_v2", device, host, bytes, nullptr); });
}

void fail_and_notice(const Gpu& gpu) {
  gpu.fail();
  REQUIRE_THAT(try_cuda("cuCtxSynchronize"), ==, launch_failed);
}

}  // namespace

CASE(bad_calls, past_the_end_of_a_buffer) {
  const Gpu gpu;
  check_both_ways_refused(gpu, invalid_value, gpu.data + sizeof(Word), gpu.bytes);
}

CASE(bad_calls, with_no_buffer, .modes = once) {
  const Gpu gpu;
  const Address freed = gpu.buffer();
  const Words ordinary = fill(heap_words(gpu.bytes), 3);
  gpu.upload(freed, gpu.share(1));
  CUDA("cuMemFree_v2", freed);
  for (const Address device : {freed, Address{0}, address_of(ordinary.data())})
    check_both_ways_refused(gpu, invalid_value, device, gpu.bytes);
  REQUIRE(holds(ordinary, 3));
}

CASE(bad_calls, with_no_bytes_succeed, .modes = once) {
  const Gpu gpu;
  check_both_ways_refused(gpu, success, gpu.data, 0);
}

CASE(bad_calls, with_null_pointers, .modes = once) {
  const Gpu gpu;
  check_refused(gpu, invalid_value, [&] { return try_cuda("cuMemcpyDtoH_v2", nullptr, gpu.data, gpu.bytes); });
  check_refused(gpu, invalid_value, [&] { return try_cuda("cuMemcpyHtoD_v2", gpu.data, nullptr, gpu.bytes); });
  for (const char* name : {"cuMemcpy2D_v2", "cuMemcpy3D_v2"})
    check_refused(gpu, invalid_value, [&] { return try_cuda(name, nullptr); });
  check_refused(gpu, invalid_value, [] { return try_cuda("cuLaunchHostFunc", nullptr, nullptr, nullptr); });
  check_refused(gpu, invalid_value, [] { return try_cuda("cuMemAlloc_v2", nullptr, MiB); });
}

CASE(bad_calls, that_launch_no_kernel_read_no_parameters, .modes = once & mock_only) {
  const Address dangling = 8;
  check_refused(Gpu(), invalid_handle, [&] {
    return try_cuda("cuLaunchKernel", nullptr, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, dangling, nullptr);
  });
}

CASE(bad_calls, with_no_context, .modes = once) {
  const Gpu gpu;
  check_refused(gpu, invalid_context, [&] {
    CUDA("cuCtxSetCurrent", nullptr);
    const int result = try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data, gpu.bytes);
    gpu.make_current();
    return result;
  });
}

CASE(bad_calls, with_impossible_rectangles, .modes = once) {
  const Gpu gpu;
  constexpr size_t pitch = 4 * KiB, rows = array_bytes / pitch;
  const Copy2D good = flattened({on_device(gpu.data, pitch), on_host(gpu.words.data(), pitch), pitch, rows, 1});
  std::array bad{good, good, good, good};
  bad[0].from.pitch = pitch / 2;
  bad[1].to.pitch = pitch / 2;
  bad[2].from.y = 1;
  bad[3].from.type = no_memory;
  for (const Copy2D& copy : bad)
    check_refused(gpu, invalid_value, [&] { return try_cuda("cuMemcpy2D_v2", &copy); });
}

CASE(bad_calls, that_end_no_context, .modes = once) {
  const Gpu gpu;
  check_refused(gpu, invalid_device, [] { return try_cuda("cuDevicePrimaryCtxReset_v2", 1000); });
  check_refused(gpu, invalid_device, [] { return try_cuda("cuDevicePrimaryCtxRelease_v2", -1); });
  check_refused(gpu, invalid_value, [] { return try_cuda("cuCtxDestroy_v2", nullptr); });
  check_refused(gpu, invalid_value, [&] { return try_cuda("cuMemFree_v2", gpu.data + MiB); });
}

CASE(bad_calls, before_the_driver_has_started, .modes = once) {
  if (!driver_handle()) skip("there is no CUDA driver");
  const Words words = fill(heap_words(array_bytes), 1);
  REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", words.data(), Address{1} << 40, array_bytes), ==, not_initialized);
  REQUIRE(holds(words, 1) && holds(Gpu().defer(2), 2));
}

CASE(failed_kernels, leave_the_results_that_were_downloaded) {
  const Gpu gpu, second = gpu.in_new_stream(), input = gpu.another();
  gpu.defer(1), second.defer(2), input.share(3);
  fail_and_notice(gpu);
  REQUIRE(holds(gpu.words, 1) && holds(second.words, 2) && holds(input.words, 3));
  REQUIRE(holds(fill(gpu.words, 4), 4) && holds(fill(input.words, 5), 5));
}

CASE(failed_kernels, leave_an_array_whose_next_download_reports_them) {
  const Gpu gpu;
  gpu.defer(1);
  gpu.fill(gpu.data, 2);
  gpu.dawdle();
  gpu.fail();
  REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data, gpu.bytes), ==, launch_failed);
  REQUIRE_THAT(try_cuda("cuMemcpyHtoD_v2", gpu.data, gpu.words.data(), gpu.bytes), ==, launch_failed);
  REQUIRE(holds(gpu.words, 1));
}

CASE(failed_kernels, are_reported_by_a_direct_download, .environment = "GPUVM_DEVICE_BUDGET=0") {
  const Gpu gpu = Gpu(0, 8 * MiB).in_new_stream();
  gpu.round_trips(3);
  gpu.receive(1);
  gpu.fill(gpu.data, 2);
  gpu.dawdle();
  gpu.fail();
  REQUIRE_THAT(try_cuda("cuMemcpyDtoHAsync_v2", gpu.words.data(), gpu.data, gpu.bytes, gpu.stream), ==,
               launch_failed);
  REQUIRE(holds(gpu.words, 1));
  free(gpu.words.data());
}

CASE(failed_kernels, may_first_be_met_by_a_fault) {
  const Gpu gpu;
  gpu.defer(1);
  const Flag& about_to_fail = gpu.dawdle(1);
  gpu.fail();
  await([&] { return about_to_fail.load(); });
  usleep(20'000);  // the case is right whichever comes first
  REQUIRE(holds(gpu.words, 1));
  REQUIRE_THAT(try_cuda("cuCtxSynchronize"), ==, launch_failed);
}

CASE(failed_kernels, keep_what_the_host_wrote_into_a_result) {
  const Gpu gpu;
  gpu.defer(1)[middle] = 7;
  fail_and_notice(gpu);
  REQUIRE(gpu.words[middle] == 7 && holds(gpu.words.first(middle), 1));
  REQUIRE(holds(gpu.words.subspan(middle + 1), 1, 0, middle + 1));
}

CASE(failed_kernels, leave_many_small_results_to_several_threads) {
  Gpu gpu(0, 320 * KiB);
  std::array<Words, 48> results;
  for (Word seed = 0; seed < results.size(); ++seed) {
    gpu.words = heap_words(gpu.bytes);
    results[seed] = gpu.defer(seed);
  }
  fail_and_notice(gpu);
  const auto read_all = [&] {
    for (Word seed = 0; seed < results.size(); ++seed) REQUIRE(holds(results[seed], seed));
  };
  const std::jthread first(read_all), second(read_all);
}

CASE(failed_kernels, let_the_program_save_its_work) {
  const Gpu gpu, other = gpu.another();
  const int file = memfd_create("saved", 0);
  gpu.defer(1), other.defer(2);
  fail_and_notice(gpu);
  REQUIRE_THAT(write(file, gpu.words.data(), gpu.bytes), ==, gpu.bytes);
  in_child([&] { REQUIRE(holds(other.words, 2)); });
  REQUIRE_THAT(pread(file, other.words.data(), gpu.bytes, 0), ==, gpu.bytes);
  REQUIRE(holds(other.words, 1));
}

CASE(failed_kernels, leave_the_results_of_other_contexts, .modes = once) {
  const Gpu primary;
  primary.defer(1);
  const Gpu own = Gpu::in_own_context();
  own.defer(2);
  fail_and_notice(own);
  try_cuda("cuCtxDestroy_v2", own.context);
  REQUIRE(holds(own.words, 2) && holds(primary.words, 1));
}

CASE(failed_kernels, leave_the_results_of_other_devices, .modes = once) {
  const Gpu second(1);
  second.defer(2);
  const Gpu first(0);
  first.defer(1);
  fail_and_notice(first);
  REQUIRE(holds(first.words, 1) && holds(second.words, 2));
}

CASE(failed_kernels, leave_results_that_outlast_a_reset) {
  const Gpu gpu;
  gpu.defer(1);
  fail_and_notice(gpu);
  CUDA("cuDevicePrimaryCtxReset_v2", 0);
  REQUIRE(holds(gpu.words, 1));
}

CASE(failed_kernels, are_reported_to_a_callback_that_reads_a_result) {
  static const Gpu gpu;
  static std::atomic<int> reported = success;
  const StreamCallback read = [](void*, int status, void*) { REQUIRE(holds(gpu.words, 1)), reported = status; };
  gpu.defer(1);
  Flag& gate = gpu.gate();
  gpu.fail();
  CUDA("cuStreamAddCallback", nullptr, read, nullptr, 0U);
  gate = 1;
  REQUIRE_THAT(try_cuda("cuCtxSynchronize"), ==, launch_failed);
  await([] { return reported == launch_failed; });
}

CASE(failed_kernels, show_the_program_no_child, .modes = once) {
  static volatile sig_atomic_t signals = 0;
  const Gpu gpu;
  gpu.defer(1);
  REQUIRE(signal(SIGCHLD, [](int) { signals = 1; }) != SIG_ERR);
  fail_and_notice(gpu);
  REQUIRE(holds(gpu.words, 1));
  REQUIRE(waitpid(-1, nullptr, WNOHANG) < 0 && !signals);
}

CASE(failed_kernels, in_a_daemon_leave_results_and_its_descriptors, .modes = once) {
  const Gpu gpu;
  gpu.defer(1);
  REQUIRE(close(STDIN_FILENO) == 0 && chdir("/") == 0 && clearenv() == 0);
  fail_and_notice(gpu);
  REQUIRE(holds(gpu.words, 1));
  REQUIRE_THAT(open("/dev/null", O_RDONLY), ==, STDIN_FILENO);
}

CASE(failed_kernels, do_not_spoil_exit) {
  const Gpu gpu, freed = gpu.another();
  gpu.defer(1), freed.defer(2);
  fail_and_notice(gpu);
  free(freed.words.data());
  exit(0);
}

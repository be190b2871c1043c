// A kernel may wait for something that the program does later, so gpuvm must not wait for it meanwhile.
#include <sys/mman.h>
#include <sys/time.h>

#include <csignal>
#include <functional>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

// Unpinning waits for every kernel, and keeps other launches out until then. Only a launch opens this gate.
template <class Work>
void while_pinned_and_gated(Work work) {
  need_pins();
  Gpu gpu = Gpu(0, 8 * MiB).in_new_stream();
  const Gpu opener = gpu.in_new_stream();
  gpu.words = mapped_words(gpu.bytes);
  gpu.round_trips(3);
  REQUIRE_IF_GPUVM(Counters::now().pinned, >, 0);
  const Flag& gate = gpu.gate();
  work(gpu);
  opener.launch("dawdle", {address_of(&gate)}, 0);
  gpu.finish();
}

void unmap_and_pause(const Gpu& gpu) {
  REQUIRE(munmap(gpu.words.data(), gpu.bytes) == 0);
  usleep(100'000);  // for gpuvm's own threads to do harm, if they would
}

template <class Wait>
void open_gate_by_signal(const Gpu& gpu, Wait wait) {
  static Flag* gate = nullptr;
  gate = &gpu.gate();
  const itimerval soon{{}, {0, 20'000}};
  REQUIRE(signal(SIGALRM, [](int) { *gate = 1; }) != SIG_ERR && setitimer(ITIMER_REAL, &soon, nullptr) == 0);
  wait();
}

}  // namespace

// How much the real driver stages without waiting is its own affair.
CASE(waiting_kernels, hold_up_no_free_of_arrays_whose_uploads_are_behind_them, .modes = mock_only) {
  for (const size_t bytes : {320 * KiB, MiB, 2 * MiB}) {
    const Gpu gpu = Gpu(0, bytes).in_new_stream();
    std::array<Words, 12> arrays;
    std::array<Address, arrays.size()> buffers{};
    for (Address& buffer : buffers) buffer = gpu.buffer();
    Flag& gate = gpu.gate();
    for (Word seed = 0; seed < arrays.size(); ++seed)
      gpu.upload(buffers[seed], arrays[seed] = fill(heap_words(bytes), seed));
    for (const Words array : arrays) free(array.data());
    gate = 1;
    for (Word seed = 0; seed < arrays.size(); ++seed) REQUIRE(gpu.holds(buffers[seed], seed));
  }
}

CASE(waiting_kernels, hold_up_no_upload_that_wants_their_shadows, .modes = mock_only,
     .environment = "GPUVM_DEVICE_BUDGET=5M") {
  const Gpu first = Gpu(0, MiB).in_new_stream(), second = first.another(),
            other = Gpu(0, 3 * MiB).in_new_stream();
  Flag& gate = first.gate();
  for (const Gpu& each : {first, second}) each.upload(each.data, fill(each.words, 1)), free(each.words.data());
  other.upload(other.data, fill(other.words, 2));
  gate = 1;
  REQUIRE(first.holds(first.data, 1) && first.holds(second.data, 1) && other.holds(other.data, 2));
}

// To the program, such an upload is over.
CASE(waiting_kernels, hold_up_no_use_of_an_array_whose_upload_is_behind_them) {
  const Gpu gpu = Gpu(0, MiB).in_new_stream(), other = gpu.in_new_stream();
  const auto do_nothing = [] {};
  const std::function<void()> uses[] = {
      [&] { other.download(gpu.words, other.data); },
      [&] { fill(gpu.words, 2); },
      [&] { other.upload(other.data, gpu.words), other.finish(); },
      [&] { launch_on_host(other.stream, do_nothing), other.finish(); },
  };
  const size_t first = 25'000, count = words_in(gpu.bytes / 2);
  for (const auto& use : uses) {
    gpu.upload(gpu.data, fill(gpu.words, 1));
    gpu.finish();
    Flag& gate = gpu.gate();
    gpu.upload(gpu.data, gpu.words.subspan(first, count));
    use();
    gate = 1;
    REQUIRE(holds(gpu.contents(gpu.data).first(count), 1, 0, first));
  }
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(waiting_kernels, hold_up_no_allocation_that_fails, .modes = mock_only) {
  Address address = 0;
  while_pinned_and_gated([&](const Gpu& gpu) {
    gpu.upload(gpu.data, fill(heap_words(MiB), 1));
    REQUIRE_THAT(try_cuda("cuMemAlloc_v2", &address, size_t{1} << 44), ==, out_of_memory);
  });
}

CASE(waiting_kernels, hold_up_no_fork) {
  while_pinned_and_gated([](const Gpu&) { in_child([] {}); });
}

CASE(waiting_kernels, hold_up_no_launch_when_a_pinned_array_ends) { while_pinned_and_gated(unmap_and_pause); }

CASE(waiting_kernels, hold_up_no_launch_when_a_pinned_array_ends_in_a_capture) {
  while_pinned_and_gated([](const Gpu& gpu) {
    void *stream = nullptr, *graph = nullptr;
    CUDA("cuStreamCreate", &stream, non_blocking);
    CUDA("cuStreamBeginCapture_v2", stream, relaxed_capture);
    unmap_and_pause(gpu);
    CUDA("cuStreamEndCapture", stream, &graph);
  });
}

CASE(unpinning, spares_a_capture_that_was_begun_from_another_device) {
  const Gpu second(1);
  need_pins();
  Gpu gpu = Gpu(0, 8 * MiB).in_new_stream();
  gpu.words = mapped_words(gpu.bytes);
  gpu.round_trips(3);
  REQUIRE_IF_GPUVM(Counters::now().pinned, >, 0);
  second.make_current();
  void* graph = nullptr;
  CUDA("cuStreamBeginCapture_v2", gpu.stream, relaxed_capture);
  unmap_and_pause(gpu);
  CUDA("cuStreamEndCapture", gpu.stream, &graph);
}

CASE(waiting_kernels, can_be_released_by_a_signal_handler, .modes = once) {
  const Gpu gpu;
  const Address buffer = gpu.buffer();
  gpu.defer(1);
  open_gate_by_signal(gpu, [&] { gpu.finish(); });
  open_gate_by_signal(gpu, [&] { gpu.receive(2); });
  open_gate_by_signal(gpu, [&] { CUDA("cuMemFree_v2", buffer); });
  REQUIRE(holds(gpu.words, 2));
}

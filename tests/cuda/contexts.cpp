// Results outlast the buffers and contexts that they came from, and go from one context to another.
#include <thread>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

void* current_context() {
  void* context = nullptr;
  CUDA("cuCtxGetCurrent", &context);
  return context;
}

bool primary_is_active(int device = 0) {
  unsigned flags = 0;
  int active = 0;
  CUDA("cuDevicePrimaryCtxGetState", device, &flags, &active);
  return active;
}

void pass_to_and_fro(const Gpu& first, Gpu second) {
  second.words = first.words;
  first.make_current();
  first.defer(1);
  for (unsigned step = 0; step < 6; ++step) {
    const Gpu& gpu = step % 2 ? first : second;
    gpu.make_current();
    gpu.upload(gpu.data, gpu.words);
    gpu.stir(gpu.data);
    gpu.download(gpu.words, gpu.data);
  }
  second.make_current();
  REQUIRE(holds(first.words, 1, 6) && current_context() == second.context);
}

}  // namespace

CASE(buffers, can_be_freed_and_their_addresses_reused) {
  Gpu gpu;
  gpu.defer(1);
  gpu.fill(gpu.data, 2);
  REQUIRE_MOVES_AT_MOST(0, CUDA("cuMemFree_v2", gpu.data));
  gpu.data = gpu.buffer();
  gpu.upload(gpu.data, gpu.words);
  REQUIRE(gpu.holds(gpu.data, 1) && holds(gpu.words, 1));
}

CASE(buffers, from_a_memory_pool) {
  Gpu gpu = Gpu().in_new_stream();
  CUDA("cuMemAllocAsync", &gpu.data, gpu.bytes, gpu.stream);
  gpu.defer(1);
  REQUIRE(gpu.uploads_as(1));
  CUDA("cuMemFreeAsync", gpu.data, gpu.stream);
  gpu.finish();
  REQUIRE(holds(gpu.words, 1));
}

// As PyTorch's expandable segments are.
CASE(buffers, that_the_program_maps_in_pieces) {
  Gpu gpu;
  constexpr size_t piece = 2 * MiB;
  const AllocationProperties properties;
  const AccessRight right;
  CUDA("cuMemAddressReserve", &gpu.data, 2 * gpu.bytes, size_t{0}, Address{0}, uint64_t{0});
  for (size_t offset = 0; offset < gpu.bytes; offset += piece) {
    uint64_t handle = 0;
    CUDA("cuMemCreate", &handle, piece, &properties, uint64_t{0});
    CUDA("cuMemMap", gpu.data + offset, piece, size_t{0}, handle, uint64_t{0});
    CUDA("cuMemRelease", handle);
  }
  CUDA("cuMemSetAccess", gpu.data, gpu.bytes, &right, size_t{1});
  gpu.defer(1);
  REQUIRE(gpu.uploads_as(1));
  REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data + piece, gpu.bytes), ==, invalid_value);
  CUDA("cuMemUnmap", gpu.data, gpu.bytes);
  REQUIRE(holds(gpu.words, 1));
}

CASE(contexts, can_be_reset_and_used_again) {
  const Gpu before, shared = before.another();
  before.defer(1), shared.share(2);
  CUDA("cuDevicePrimaryCtxReset_v2", 0);
  REQUIRE(!primary_is_active() && holds(before.words, 1));
  Gpu after;
  after.words = shared.words;
  REQUIRE(after.uploads_as(2) && holds(after.defer(3), 3));
}

CASE(contexts, can_be_reset_while_arrays_are_pinned, .environment = "GPUVM_DEVICE_BUDGET=0") {
  const Gpu before(0, 8 * MiB);
  before.round_trips(3);
  CUDA("cuDevicePrimaryCtxReset_v2", 0);
  Gpu after(0, before.bytes);
  after.words = before.words;
  after.round_trips(3);
}

CASE(contexts, end_with_the_programs_last_release) {
  const Gpu gpu;
  void* again = nullptr;
  CUDA("cuDevicePrimaryCtxRetain", &again, 0);
  gpu.defer(1);
  CUDA("cuDevicePrimaryCtxRelease_v2", 0);
  REQUIRE(primary_is_active() && gpu.uploads_as(1));
  gpu.defer(2);
  CUDA("cuDevicePrimaryCtxRelease_v2", 0);
  REQUIRE(!primary_is_active() && holds(gpu.words, 2));
  REQUIRE(holds(Gpu().defer(3), 3));
}

CASE(contexts, of_the_programs_own_come_and_go) {
  const Words words = fill(heap_words(array_bytes), 1);
  for (unsigned round = 0; round < 3; ++round) {
    const Gpu gpu = Gpu::in_own_context();
    gpu.upload(gpu.data, words);
    gpu.stir(gpu.data);
    REQUIRE_MOVES_AT_MOST(edge_bytes, gpu.download(words, gpu.data));
    CUDA("cuCtxDestroy_v2", gpu.context);
    REQUIRE(!current_context() && !primary_is_active());
  }
  REQUIRE(holds(words, 1, 3));
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(contexts, end_without_fetching_the_results_of_others, .modes = once) {
  const Gpu staying;
  staying.defer(1);
  const Gpu leaving = Gpu::in_own_context();
  leaving.defer(2);
  staying.make_current();
  REQUIRE_MOVES_AT_MOST(array_bytes, CUDA("cuCtxDestroy_v2", leaving.context));
  REQUIRE(holds(leaving.words, 2) && holds(staying.words, 1));
}

CASE(contexts, can_end_while_another_thread_reads) {
  const Gpu gpu = Gpu::in_own_context();
  gpu.defer(1);
  std::thread reader([&] { REQUIRE(holds(gpu.words, 1)); });
  CUDA("cuCtxDestroy_v2", gpu.context);
  reader.join();
}

CASE(contexts, can_be_reset_by_two_threads_at_once, .modes = mock_only) {
  for (Word seed = 0; seed < 30; ++seed) {
    const Gpu gpu(0, MiB);
    gpu.receive(seed);
    in_threads(gpu, 2, [](Word) { CUDA("cuDevicePrimaryCtxReset_v2", 0); });
    REQUIRE(holds(gpu.words, seed));
  }
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(contexts, leave_no_memory_behind, .modes = mock_only) {
  const Gpu gpu = Gpu::in_own_context();
  size_t total = 0;
  CUDA("cuDeviceTotalMem_v2", &total, 0);
  gpu.defer(1), gpu.another().share(2);
  CUDA("cuCtxDestroy_v2", gpu.context);
  REQUIRE_THAT(ask_mock<size_t>("mock_cuda_free_memory", 0), ==, total);
}

CASE(contexts, share_an_array) {
  const Gpu primary;
  pass_to_and_fro(primary, Gpu::in_own_context());
}

CASE(contexts, are_not_left_on_a_thread_that_faults, .modes = once) {
  const Gpu gpu;
  gpu.defer(1);
  std::thread([&] { REQUIRE(holds(gpu.words, 1) && !current_context()); }).join();
  gpu.defer(2);
  CUDA("cuCtxSetCurrent", nullptr);
  REQUIRE(holds(gpu.words, 2) && !current_context());
}

CASE(contexts, copy_from_each_others_buffers) {
  const Gpu owner;
  owner.defer(1);
  owner.fill(owner.data, 2);
  owner.finish();
  const Gpu other = Gpu::in_own_context();
  other.download(owner.words, owner.data);
  other.upload(other.data, owner.words);
  REQUIRE(other.holds(other.data, 2) && holds(owner.words, 2));
}

CASE(devices, share_an_array) {
  const Gpu second(1);
  pass_to_and_fro(Gpu(0), second);
}

CASE(devices, are_reset_one_at_a_time) {
  const Gpu second(1);
  second.defer(2);
  REQUIRE(!primary_is_active(0));
  const Gpu first(0);
  first.defer(1);
  REQUIRE_MOVES_AT_MOST(array_bytes, CUDA("cuDevicePrimaryCtxReset_v2", 1));
  REQUIRE(holds(first.words, 1) && holds(second.words, 2));
}

CASE(devices, copy_while_the_end_of_another_waits_for_that, .modes = mock_only) {
  const Gpu second(1), first(0);
  first.defer(1);
  Flag& gate = first.gate();
  in_threads(second, 2, [&](Word number) {
    if (number == 0) return REQUIRE(try_cuda("cuDevicePrimaryCtxRelease_v2", 0) == success);
    usleep(50'000);  // for the end to begin
    second.receive(2);
    gate = 1;
  });
  REQUIRE(holds(first.words, 1) && holds(second.words, 2));
}

CASE(devices, copy_from_each_others_buffers) {
  const Gpu second(1);
  second.fill(second.data, 2);
  second.finish();
  const Gpu first(0);
  first.download(first.defer(1), second.data);
  REQUIRE(first.uploads_as(2) && holds(first.words, 2));
}

// A program that fits on the card without gpuvm fits with it. Only the mock's card is ever filled.
#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

constexpr const char* small_card = "MOCK_CUDA_MEMORY_MIB=64";
constexpr size_t card_bytes = 64 * MiB, large = 8 * MiB;
constexpr size_t probe_bytes = 2 * MiB;  // one granule, with which gpuvm tries its pins

size_t truly_free() { return ask_mock<size_t>("mock_cuda_free_memory", 0); }

size_t reported_free() {
  size_t free_bytes = 0, total = 0;
  CUDA("cuMemGetInfo_v2", &free_bytes, &total);
  REQUIRE_THAT(total, ==, card_bytes);
  return free_bytes;
}

// Three results and an input, all through one buffer.
struct Shadows {
  Shadows() {
    for (Word seed = 0; seed < arrays.size(); ++seed) {
      gpu.words = arrays[seed] = heap_words(gpu.bytes);
      seed < 3 ? gpu.defer(seed) : gpu.share(seed);
    }
    REQUIRE_IF_GPUVM(truly_free(), <, room);
  }

  void check() const {
    for (Word seed = 0; seed < arrays.size(); ++seed) REQUIRE(holds(arrays[seed], seed));
    gpu.round_trips(2);
  }

  static constexpr size_t room = card_bytes - array_bytes;
  Gpu gpu;
  std::array<Words, 4> arrays;
};

// The call takes all that the program has left.
template <class Allocate>
void check_yielding(Allocate allocate) {
  const Shadows shadows;
  REQUIRE_THAT(allocate(Shadows::room), ==, success);
  REQUIRE_THAT(reported_free(), ==, 0);
  shadows.check();
}

int allocate_plainly(size_t bytes) {
  Address address = 0;
  return try_cuda("cuMemAlloc_v2", &address, bytes);
}

void check_direct(const Gpu& gpu, bool is_pinned = true) {
  const auto slow_bytes = [] { return on_mock() ? ask_mock<size_t>("mock_cuda_ordinary_bytes") : 0; };
  need_pins();
  gpu.round_trips(3);
  const Counters before = Counters::now();
  const size_t slow_before = slow_bytes();
  gpu.round_trips(2);
  REQUIRE_THAT(before.since().deferred + before.since().faults, ==, 0);
  if (is_pinned) REQUIRE_IF_GPUVM(before.since().pinned, >=, 4 * (gpu.bytes - edge_bytes));
  REQUIRE_IF_GPUVM(slow_bytes() - slow_before, <=, 4 * edge_bytes);
}

}  // namespace

CASE(shadows, yield_to_an_allocation, .modes = mock_only, .environment = small_card) {
  check_yielding(allocate_plainly);
}

CASE(shadows, yield_to_a_pitched_allocation, .modes = once & mock_only, .environment = small_card) {
  Address address = 0;
  size_t pitch = 0;
  check_yielding(
      [&](size_t bytes) { return try_cuda("cuMemAllocPitch_v2", &address, &pitch, MiB, bytes / MiB, 4U); });
}

CASE(shadows, yield_to_a_memory_pool, .modes = once & mock_only, .environment = small_card) {
  Address address = 0;
  check_yielding([&](size_t bytes) { return try_cuda("cuMemAllocAsync_ptsz", &address, bytes, nullptr); });
}

CASE(shadows, yield_to_virtual_memory, .modes = once & mock_only, .environment = small_card) {
  uint64_t handle = 0;
  const AllocationProperties properties;
  check_yielding(
      [&](size_t bytes) { return try_cuda("cuMemCreate", &handle, bytes, &properties, uint64_t{0}); });
}

CASE(shadows, yield_to_a_cuda_array, .modes = once & mock_only, .environment = small_card) {
  void* array = nullptr;
  check_yielding([&](size_t bytes) {
    const ArrayShape shape{words_in(MiB), bytes / MiB};
    return try_cuda("cuArrayCreate_v2", &array, &shape);
  });
}

CASE(shadows, yield_to_another_context, .modes = once & mock_only, .environment = small_card) {
  check_yielding([](size_t bytes) {
    void* context = nullptr;
    CUDA("cuCtxCreate_v2", &context, 0U, 0);
    const int result = allocate_plainly(bytes);
    CUDA("cuCtxPopCurrent_v2", &context);
    return result;
  });
}

// A data loader's worker lives on, with whatever descriptors it has inherited.
CASE(shadows, yield_while_a_child_lives, .modes = mock_only, .environment = small_card) {
  check_yielding([](size_t bytes) {
    std::array<int, 2> to_child{}, from_child{};
    REQUIRE(pipe(to_child.data()) == 0 && pipe(from_child.data()) == 0);
    char signal = 0;
    const pid_t child = fork();
    if (child == 0) close(to_child[1]), close(from_child[1]), _exit(read(to_child[0], &signal, 1) != 0);
    close(from_child[1]);
    REQUIRE(read(from_child[0], &signal, 1) == 0);
    const int result = allocate_plainly(bytes);
    close(to_child[1]);
    require_success(child);
    return result;
  });
}

CASE(shadows, yield_where_there_is_no_virtual_memory, .modes = mock_only,
     .environment = "MOCK_CUDA_MEMORY_MIB=64;MOCK_CUDA_NO_VIRTUAL_MEMORY=1") {
  const Gpu gpu;
  gpu.receive(1);
  REQUIRE_THAT(allocate_plainly(Shadows::room), ==, success);
  REQUIRE(holds(gpu.words, 1));
}

// One thread finds the shadow that it needs gone from the cache, and not yet freed by the other.
CASE(shadows, yield_to_threads_that_allocate_at_once, .modes = mock_only & any_lazy,
     .environment = small_card) {
  const Gpu gpu(0, 2 * large);
  for (Word seed = 0; seed < 10; ++seed) {
    gpu.defer(seed);
    std::array<Address, 3> addresses{};
    CUDA("cuMemAlloc_v2", &addresses[2], 28 * MiB);
    in_threads(gpu, 2, [&](Word number) { CUDA("cuMemAlloc_v2", &addresses[number], large); });
    for (const Address address : addresses) CUDA("cuMemFree_v2", address);
    REQUIRE(holds(gpu.words, seed));
  }
}

// Each allocation lowers the budget, so the next meets gpuvm's own thread at work.
CASE(shadows, yield_while_they_shrink_anyway, .modes = mock_only & any_lazy,
     .environment = "MOCK_CUDA_MEMORY_MIB=64;GPUVM_IDLE_MS=1") {
  const Gpu gpu(0, 2 * large);
  for (Word seed = 0; seed < 20; ++seed) {
    gpu.receive(seed);
    std::array<Address, 2> addresses{};
    CUDA("cuMemAlloc_v2", addresses.data(), 30 * MiB);
    usleep(250 * seed);
    CUDA("cuMemAlloc_v2", &addresses[1], 16 * MiB);
    for (const Address address : addresses) CUDA("cuMemFree_v2", address);
    REQUIRE(holds(gpu.words, seed));
  }
  REQUIRE_THAT(Counters::now().evictions, >, 0);
}

CASE(shadows, yield_while_another_thread_makes_more, .modes = mock_only & any_lazy, .environment = small_card) {
  const Gpu gpu(0, large);
  std::atomic<bool> over = false;
  const std::jthread copier([&] {
    for (gpu.make_current(); !over;) gpu.round_trips(1);
  });
  for (int round = 0; round < 10; ++round) {
    await([before = Counters::now()] { return before.since().deferred > 0; });
    Address address = 0;
    REQUIRE_THAT(allocate_plainly(card_bytes), ==, out_of_memory);
    CUDA("cuMemAlloc_v2", &address, card_bytes - large - 2 * probe_bytes);
    CUDA("cuMemFree_v2", address);
  }
  over = true;
}

CASE(shadows, cannot_help_an_allocation_that_is_too_large, .modes = mock_only, .environment = small_card) {
  const Shadows shadows;
  REQUIRE_THAT(allocate_plainly(Shadows::room + 1), ==, out_of_memory);
  shadows.check();
  shadows.gpu.defer(5);
}

CASE(shadows, do_not_show_in_the_free_memory, .modes = mock_only, .environment = small_card) {
  const Shadows shadows;
  REQUIRE_MOVES_AT_MOST(0, REQUIRE_THAT(reported_free(), ==, Shadows::room));
  shadows.check();
  REQUIRE_THAT(reported_free(), ==, Shadows::room);
}

CASE(shadows, do_not_count_as_free_on_another_device, .modes = once & mock_only, .environment = small_card) {
  const Shadows shadows;
  const Gpu second(1);
  REQUIRE_THAT(reported_free(), ==, Shadows::room);
}

// The lazy policy writes nothing back merely because it is idle.
CASE(shadows, shrink_when_another_process_takes_memory, .modes = mock_only & any_lazy,
     .environment = "MOCK_CUDA_MEMORY_MIB=64;GPUVM_IDLE_MS=5") {
  const Gpu gpu, other = gpu.another();
  gpu.defer(1), other.defer(2);
  await([] { return ask_mock<bool>("mock_cuda_take_memory", 0, truly_free()); });
  await([] { return truly_free() >= array_bytes; });
  REQUIRE(holds(gpu.words, 1) && holds(other.words, 2));
}

CASE(shadows, keep_to_their_budget, .environment = "GPUVM_DEVICE_BUDGET=9M") {
  const Gpu gpu;
  const std::array all{gpu, gpu.another(), gpu.another(), gpu.another()};
  const size_t free_before = on_mock() ? truly_free() : 0;
  for (Word seed = 0; seed < all.size(); ++seed) all[seed].receive(seed);
  for (unsigned round = 0; round < 3; ++round) {
    for (const Gpu& each : all) {
      each.upload(gpu.data, each.words);
      each.stir(gpu.data);
      each.download(each.words, gpu.data);
      if (on_mock()) REQUIRE_THAT(free_before - truly_free(), <=, 9 * MiB + probe_bytes);
    }
  }
  for (Word seed = 0; seed < all.size(); ++seed) REQUIRE(holds(all[seed].words, seed, 3));
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
}

CASE(no_room, in_the_budget_makes_copies_direct, .environment = "GPUVM_DEVICE_BUDGET=0") {
  const Gpu gpu(0, large);
  check_direct(gpu);
  check_direct(gpu.in_new_stream());
}

CASE(no_room, on_the_card_makes_copies_direct, .modes = mock_only, .environment = small_card) {
  const Gpu gpu(0, large);
  REQUIRE_THAT(allocate_plainly(reported_free() - probe_bytes), ==, success);
  check_direct(gpu);
  REQUIRE_THAT(reported_free(), ==, probe_bytes);
  REQUIRE_THAT(allocate_plainly(probe_bytes), ==, success);
  check_direct(gpu);
}

CASE(no_room, even_for_the_probe_leaves_staging, .modes = mock_only, .environment = small_card) {
  const Gpu gpu(0, large);
  REQUIRE_THAT(allocate_plainly(reported_free()), ==, success);
  check_direct(gpu, false);
}

CASE(no_room, for_pins_either_leaves_staging, .environment = "GPUVM_DEVICE_BUDGET=0;GPUVM_PIN_BUDGET=0") {
  Gpu(0, large).round_trips(3);
  REQUIRE_THAT(Counters::now().deferred + Counters::now().pinned, ==, 0);
}

// The memory and the pins that the pool holds, and when it gives them back.
#include <sys/mman.h>

#include <vector>

#include "pool/gpu.h"

using namespace pool;

namespace {

// Transfers of another array earn the credit, so these get neither pins nor shadows.
void make_spares(const Gpu& gpu, unsigned count) {
  const Words other = fill(gpu.allocate(), 1);
  std::vector<Word*> blocks;
  while (blocks.size() < count) {
    gpu.upload(gpu.data, other);
    REQUIRE(is_block(blocks.emplace_back(fill(gpu.allocate(), 2).data())));
  }
  for (Word* block : blocks) free(block);
}

}  // namespace

CASE(footprint, of_untouched_blocks_is_nothing, .modes = both_policies) {
  const Gpu gpu(4 * MiB);
  const Words other = gpu.pinned_block();
  gpu.round_trip(other);
  const size_t before = resident_bytes();
  for (unsigned step = 0; step < 16; ++step) {
    gpu.upload(gpu.data, other);
    REQUIRE(is_block(malloc(gpu.bytes)) && is_block(calloc(gpu.bytes, 1)));
  }
  REQUIRE_THAT(resident_bytes(), <, before + 2 * gpu.bytes);
}

// The budget, because the mock's shadows are resident too.
CASE(footprint, of_uploaded_zeroes_is_nothing, .modes = both_policies,
     .environment = "GPUVM_DEVICE_BUDGET=8M") {
  const Gpu gpu(4 * MiB);
  gpu.round_trip(gpu.pinned_block());
  const size_t before = resident_bytes();
  for (unsigned step = 0; step < 16; ++step) {
    const Words zeroes = gpu.view(calloc(gpu.bytes, 1));
    REQUIRE(is_block(zeroes.data()));
    gpu.fill(gpu.data, 1);
    for (unsigned again = 0; again < 3; ++again) gpu.upload(gpu.data, zeroes);
    REQUIRE(gpu.equals(gpu.data, zeroes));
  }
  REQUIRE_THAT(resident_bytes(), <, before + 4 * gpu.bytes);
}

CASE(spares, go_back_to_the_system, .modes = both_policies, .environment = "GPUVM_IDLE_MS=20") {
  const Gpu gpu(4 * MiB);
  gpu.frames(3);
  const size_t before = resident_bytes();
  make_spares(gpu, 16);
  await([&] { return resident_bytes() < before + 3 * gpu.bytes; });
  gpu.frames(3);
}

CASE(spares, yield_to_a_large_allocation, .modes = both_policies) {
  const Gpu gpu(16 * MiB);
  constexpr unsigned spares = 10;
  make_spares(gpu, spares);
  const size_t before = resident_bytes();
  REQUIRE_THAT(before, >, spares * gpu.bytes);
  void* const large = malloc(spares * gpu.bytes);
  REQUIRE_THAT(resident_bytes(), <, before - 2 * gpu.bytes);
  free(large);
}

// No guard sees how far small blocks make the heap grow.
CASE(spares, yield_when_the_process_grows_otherwise, .modes = both_policies) {
  const Gpu gpu(16 * MiB);
  constexpr unsigned spares = 10;
  make_spares(gpu, spares);
  const size_t before = resident_bytes();
  const std::vector small(4 * gpu.bytes / (32 * KiB), std::vector<char>(32 * KiB, 1));
  await([&] { return resident_bytes() < before; });
}

CASE(pins, are_undone_once_no_kernel_runs, .modes = both_policies, .environment = "POCL_MAX_PTHREAD_COUNT=4") {
  if (!on_mock()) skip("only the mock GPU counts its pins");
  const Gpu gpu(16 * MiB);
  gpu.frames(1);
  std::vector<Words> arrays;
  while (arrays.size() < 6) gpu.upload(gpu.data, fill(arrays.emplace_back(mapped_words(gpu.bytes)), 1));
  const size_t pinned = controls().pinned_bytes;
  REQUIRE_THAT(pinned, >=, arrays.size() * gpu.bytes);

  cl_event gate = create(clCreateUserEvent, gpu.context);
  Scene(gpu.with_new_queue()).start_stir(gpu.buffer(page_bytes), {gate});
  for (const Words array : arrays) REQUIRE(munmap(array.data(), gpu.bytes) == 0);
  usleep(20'000);  // for a worker to do wrong
  REQUIRE_THAT(controls().pinned_bytes, ==, pinned);
  REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  await([&] { return controls().pinned_bytes <= pinned - arrays.size() * gpu.bytes; });
}

CASE(pins, stay_within_the_budget, .modes = both_policies, .environment = "GPUVM_PIN_BUDGET=10M") {
  const Gpu gpu(4 * MiB);
  std::vector<Words> kept;
  while (kept.size() < 6) {
    gpu.round_trip(kept.emplace_back(gpu.allocate()));
    REQUIRE_IF_MOCK(controls().pinned_bytes, <=, 10 * MiB);
  }
  const Counters before = Counters::now();
  for (const Words array : kept) gpu.round_trip(array);
  REQUIRE_IF_MOCK(controls().pinned_bytes, <=, 10 * MiB);
  REQUIRE_THAT(before.since().pinned, >, 0);
  REQUIRE_THAT(before.since().pinned, <=, 2 * (10 * MiB));
}

CASE(pins, expire_and_come_back, .modes = both_policies, .environment = "GPUVM_IDLE_MS=20") {
  if (!on_mock()) skip("only the mock GPU counts its pins");
  const Gpu gpu(4 * MiB);
  gpu.frames(1);
  const Words live = gpu.allocate();
  gpu.round_trip(live);
  gpu.frames(1);
  REQUIRE_THAT(controls().pins_made, >=, 2);
  gpu.receive(live, 1);
  await([] { return controls().pinned_bytes <= probe_bytes; });
  const size_t pins = controls().pins_made;
  REQUIRE(holds(live, 1));
  gpu.round_trip(live);
  REQUIRE_THAT(controls().pins_made, >, pins);
}

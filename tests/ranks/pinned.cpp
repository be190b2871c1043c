// With peers, the program's pages stay where they are, and only spare blocks are pinned.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "pool/gpu.h"
#include "ranks/suite.h"

using namespace pool;

namespace {

constexpr CaseOptions with_peers{.modes = mode::plain | mode::auto_gpu,
                                 .environment = "OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=2",
                                 .says = "other MPI processes"};
#define PINNED_CASE(name) \
  CASE(pinned, name, .modes = with_peers.modes, .environment = with_peers.environment, .says = with_peers.says)

// It has deferred one download, as the mode auto_gpu demands.
Gpu join_peers() {
  const Gpu gpu;
  free(gpu.resized(MiB).receive(heap_words(MiB), 1).data());
  REQUIRE(call<int>(load_mock("libmpi.so"), "MPI_Init") == 0);
  return gpu;
}

void frame(const Gpu& gpu, Word seed) {
  const Words in = gpu.allocate(), out = gpu.allocate();
  gpu.upload(gpu.data, fill(in, seed));
  gpu.stir(gpu.data);
  gpu.download(out, gpu.data);
  REQUIRE(holds(out, seed, 1));
  free(in.data()), free(out.data());
}

bool is_resident(Words block) {
  std::vector<unsigned char> pages(block.size_bytes() / page_bytes);
  REQUIRE(mincore(block.data(), block.size_bytes(), pages.data()) == 0);
  return std::ranges::all_of(pages, [](unsigned char page) { return page & 1; });
}

}  // namespace

PINNED_CASE(frames_move_by_pins_from_the_third_on) {
  const Gpu gpu = join_peers();
  frame(gpu, 1), frame(gpu, 2);
  const Counters before = Counters::now();
  for (Word seed = 3; seed < 9; ++seed) frame(gpu, seed);
  REQUIRE_IF_GPUVM(before.since().pinned, ==, 12 * gpu.bytes);
  REQUIRE_THAT(before.since().deferred + before.since().faults, ==, 0);
}

PINNED_CASE(arrays_that_the_program_holds_get_no_pin) {
  const Gpu gpu = join_peers();
  const Words ordinary = gpu.allocate();
  gpu.round_trip(ordinary);
  const Words block = gpu.allocate();
  REQUIRE_IF_GPUVM(is_block(block.data()), ==, true);
  const Counters before = Counters::now();
  for (int step = 0; step < 8; ++step) gpu.round_trip(ordinary), gpu.round_trip(block);
  REQUIRE_THAT(before.since().pinned + before.since().deferred + before.since().faults, ==, 0);
}

PINNED_CASE(a_block_keeps_its_pin_while_it_is_held) {
  const Gpu gpu = join_peers();
  const Words block = gpu.pinned_block();
  REQUIRE(call<int>(load_mock("libmpi.so"), "MPI_Init") == 0);
  const Counters before = Counters::now();
  for (int step = 0; step < 4; ++step) gpu.round_trip(block);
  REQUIRE_IF_GPUVM(before.since().pinned, ==, 8 * gpu.bytes);
}

PINNED_CASE(a_block_that_was_never_transferred_gets_no_pin) {
  const Gpu gpu = join_peers();
  gpu.frames(1);
  const size_t pins = controls().pins_made;
  for (int time = 0; time < 4; ++time) free(gpu.allocate().data());
  REQUIRE_THAT(controls().pins_made.load(), ==, pins);
}

PINNED_CASE(calloc_keeps_the_pages) {
  const Gpu gpu = join_peers();
  gpu.frames(1);
  free(fill(gpu.allocate(), 1).data());
  const Words zeroes = gpu.view(calloc(1, gpu.bytes));
  if (under_gpuvm()) REQUIRE(is_block(zeroes.data()) && is_resident(zeroes));
  REQUIRE(is_zero(zeroes));
}

PINNED_CASE(pins_come_back_after_a_fork) {
  const Gpu gpu = join_peers();
  const Words block = fill(gpu.pinned_block(), 1);
  in_child([&] { REQUIRE(holds(block, 1)); });
  gpu.round_trip(block);
  free(block.data());
  gpu.warm_up();
}

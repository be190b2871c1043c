// After a fork each side has its own blocks, and no pin leads to the other's.
#include <array>

#include "pool/gpu.h"

using namespace pool;

CASE(fork, gives_the_child_blocks_to_use_as_it_likes) {
  const Gpu gpu;
  const Words written = gpu.pinned_block(), shared = gpu.pinned_block(), deferred = gpu.pinned_block();
  gpu.warm_up();
  fill(written, 1);
  gpu.upload(gpu.data, fill(shared, 2));
  gpu.receive(deferred, 3);
  in_child([&] {
    REQUIRE(holds(written, 1) && holds(shared, 2) && holds(deferred, 3));
    free(fill(written, 4).data());
    free(fill(shared, 5).data());
    const Words grown = gpu.view(realloc(deferred.data(), 2 * gpu.bytes)),
                zeroes = gpu.view(calloc(gpu.bytes, 1));
    REQUIRE(is_zero(zeroes));
    fill(gpu.allocate(), 6);
    in_child([&] { REQUIRE(holds(grown, 3)), free(grown.data()); });
    free(grown.data()), free(zeroes.data());
  });
  REQUIRE(gpu.sends(written, 1) && gpu.sends(shared, 2) && gpu.sends(deferred, 3));
  for (const Words block : {written, shared, deferred}) gpu.round_trip(block), free(block.data());
  gpu.warm_up();
}

CASE(fork, keeps_the_parents_transfers_from_the_child) {
  const Gpu gpu;
  const Words block = fill(gpu.pinned_block(), 1);
  std::array<int, 2> go{};
  REQUIRE(pipe(go.data()) == 0);
  const pid_t child = fork();
  if (child == 0) {
    close(go[1]);
    char byte = 0;
    REQUIRE(read(go[0], &byte, 1) == 0 && holds(block, 1));
    _exit(0);
  }
  // The pages are still the child's too when they are pinned again.
  REQUIRE(gpu.sends(block, 1));
  const Counters before = Counters::now();
  REQUIRE(holds(gpu.receive(block, 2), 2));
  gpu.round_trip(block);
  REQUIRE_IF_GPUVM(before.since().pinned, >=, gpu.bytes);
  close(go[1]);
  require_success(child);
}

CASE(fork, beside_queued_transfers_loses_none) {
  const Gpu gpu;
  const Words source = gpu.pinned_block(), target = gpu.pinned_block();
  for (Word seed = 1; seed < 4; ++seed) {
    gpu.round_trip(source), gpu.round_trip(target);
    fill(source, seed);
    gpu.stall();
    gpu.start_upload(gpu.data, source);
    gpu.stir(gpu.data);
    gpu.start_download(target, gpu.data);
    in_child([&] { REQUIRE(holds(source, seed)), free(source.data()), free(fill(target, 9).data()); });
    gpu.finish();
    REQUIRE(holds(target, seed, 1) && holds(source, seed));
  }
}

CASE(fork, while_blocks_are_made_ahead, .modes = one_publisher) {
  const Gpu gpu;
  for (Word seed = 0; seed < 10; ++seed) {
    const Words kept = fill(gpu.allocate(), seed);
    gpu.upload(gpu.data, kept);
    in_child([&] { REQUIRE(holds(kept, seed) && holds(fill(gpu.allocate(), 20), 20)); });
    gpu.round_trip(kept);
  }
}

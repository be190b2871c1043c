// What a program gains from blocks: pins that outlive its arrays, no edges, and blocks that are made ahead.
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "pool/gpu.h"

using namespace pool;

namespace {

// On small pages; whole huge pages; a little less than those; and some small pages behind huge ones.
constexpr size_t sizes[] = {600 * KiB + 4, 4 * MiB, 2 * MiB - 1000, 3 * MiB + 2052};

Words slack_of(Words array) {
  return {array.data() + array.size(), words_in(malloc_usable_size(array.data())) - array.size()};
}

bool is_resident(Words block) {
  std::vector<unsigned char> pages(block.size_bytes() / page_bytes);
  return is_block(block.data()) && mincore(block.data(), block.size_bytes(), pages.data()) == 0 &&
         std::ranges::all_of(pages, [](unsigned char page) { return page & 1; });
}

std::vector<Words> keep_results(const Gpu& gpu, Word count) {
  std::vector<Words> results;
  for (Word seed = 0; seed < count; ++seed)
    REQUIRE(holds(results.emplace_back(gpu.receive(gpu.allocate(), seed)), seed));
  return results;
}

}  // namespace

CASE(recycling, keeps_the_pin, .modes = one_publisher) {
  const Gpu first;
  for (const size_t size : sizes) {
    const Gpu gpu = first.resized(size);
    gpu.warm_up();
    const size_t pins = controls().pins_made;
    const Counters before = Counters::now();
    gpu.frames(6);
    REQUIRE_IF_MOCK(controls().pins_made, ==, pins);
    REQUIRE_IF_GPUVM(before.since().pinned, >=, 12 * (size - page_bytes));
  }
}

CASE(recycling, keeps_the_shadow, .modes = both_policies) {
  const Gpu gpu;
  gpu.warm_up();
  controls().fails = [](mock_gpu::Call call) { return REQUIRE(call != mock_gpu::allocation), false; };
  gpu.frames(6);
}

CASE(recycling, serves_an_input_and_an_output, .modes = one_publisher) {
  const Gpu gpu;
  const auto step = [&](Word seed) {
    const Words input = fill(gpu.allocate(), seed), output = gpu.allocate();
    gpu.upload(gpu.data, input, CL_FALSE);
    gpu.stir(gpu.data);
    gpu.download(output, gpu.data, CL_FALSE);
    gpu.finish();
    REQUIRE(holds(output, seed, 1));
    free(input.data()), free(output.data());
  };
  for (Word seed = 0; seed < 6; ++seed) step(seed);
  const size_t pins = controls().pins_made;
  const Counters before = Counters::now();
  for (Word seed = 6; seed < 12; ++seed) step(seed);
  REQUIRE_IF_MOCK(controls().pins_made, ==, pins);
  REQUIRE_IF_GPUVM(before.since().pinned, >=, 12 * gpu.bytes);
}

CASE(blocks, have_no_edges, .modes = mode::lazy) {
  const Gpu first;
  for (const size_t size : sizes) {
    const Gpu gpu = first.resized(size);
    const Words block = gpu.pinned_block();
    const Counters before = Counters::now();
    REQUIRE(gpu.sends(gpu.receive(block, 1), 1));
    REQUIRE_THAT(before.since().downloaded, ==, 0);
    REQUIRE_THAT(before.since().uploaded, <=,
                 size % page_bytes ? page_bytes : 0);  // the slack in the last page
    REQUIRE(holds(block, 1));
    REQUIRE_MOVES_AT_MOST(0, REQUIRE(gpu.sends(block, 1)));
  }
}

// malloc_usable_size gives the program these bytes.
CASE(blocks, keep_their_slack_through_a_download) {
  const Gpu first;
  for (const size_t size : sizes) {
    const Gpu gpu = first.resized(size);
    const Words block = gpu.pinned_block(), slack = fill(slack_of(block), 7);
    gpu.receive(block, 1);
    REQUIRE(holds(slack, 7) && holds(block, 1));
    gpu.receive(block, 2);
    fill(slack, 8);
    REQUIRE(gpu.sends(block, 2));
    gpu.receive(block, 3);
    REQUIRE(holds(block, 3) && holds(slack, 8));
  }
}

CASE(blocks, keep_their_slack_through_an_upload) {
  const Gpu first;
  for (const size_t size : sizes) {
    const Gpu gpu = first.resized(size);
    const Words block = gpu.pinned_block(), slack = slack_of(block);
    for (Word seed = 1; seed < 4; ++seed) {
      REQUIRE(gpu.sends(fill(block, seed), seed));
      fill(slack, seed + 10);
      gpu.stir(gpu.data);
      gpu.download(block, gpu.data);
      REQUIRE(holds(slack, seed + 10) && holds(block, seed, 1));
    }
  }
}

CASE(blocks, keep_their_slack_while_a_transfer_is_queued) {
  const Gpu gpu(2 * MiB - 1000);
  const Words block = gpu.pinned_block(), slack = fill(slack_of(block), 7);
  gpu.fill(gpu.data, 1);
  gpu.stall();
  gpu.start_download(block, gpu.data);
  REQUIRE(holds(slack, 7));
  fill(slack, 8);
  gpu.finish();
  REQUIRE(holds(block, 1) && holds(slack, 8));
}

CASE(blocks, may_be_transferred_with_their_slack) {
  const Gpu gpu(2 * MiB - 1000);
  const Words block = gpu.receive(gpu.pinned_block(), 1);
  const Gpu larger = gpu.resized(malloc_usable_size(block.data()));
  fill(slack_of(block), 1, block.size());
  REQUIRE(larger.sends(larger.view(block.data()), 1));
  larger.receive(larger.view(block.data()), 2);
  gpu.receive(block, 3);
  REQUIRE(holds(block, 3) && holds(slack_of(block), 2, 0, block.size()));
}

// Not under the lazy policy, where no download moves bytes.
CASE(kept_results, find_their_block_made_ahead, .modes = mode::auto_gpu) {
  const Gpu gpu;
  const std::vector<Words> results = keep_results(gpu, 8);
  Words next;
  await([&] { return free(next.data()), is_resident(next = gpu.allocate()); });
  const Counters before = Counters::now();
  REQUIRE(holds(gpu.receive(next, 20), 20));
  REQUIRE_THAT(before.since().pinned, ==, gpu.bytes);
  for (Word seed = 0; seed < results.size(); ++seed) REQUIRE(holds(results[seed], seed));
}

CASE(kept_results, are_soon_no_longer_deferred, .modes = mode::auto_gpu) {
  const Gpu gpu;
  keep_results(gpu, 4);
  const Counters before = Counters::now();
  keep_results(gpu, 20);
  REQUIRE_THAT(before.since().deferred, <=, 2);
}

// When an array is pinned, and how much of it.
#include "pool/gpu.h"

using namespace pool;

CASE(pinning, serves_a_large_arrays_first_upload, .modes = both_policies) {
  const Gpu gpu(8 * MiB);
  REQUIRE(gpu.sends(fill(mapped_words(gpu.bytes), 1), 1));
  REQUIRE_THAT(Counters::now().pinned, ==, gpu.bytes);
}

CASE(pinning, waits_for_a_scan_of_a_result, .modes = both_policies) {
  const Gpu gpu(16 * MiB);
  const Words result = gpu.receive(mapped_words(gpu.bytes), 1);
  REQUIRE(result[result.size() / 2] == pattern(result.size() / 2, 1));
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
  REQUIRE(holds(result, 1));
  REQUIRE_THAT(Counters::now().pinned, >=, gpu.bytes - MiB);
}

// Pages are closed while they are pinned, and a lock in a header may have threads asleep on it.
CASE(pinning, leaves_out_what_a_block_holds_beside_the_array, .modes = both_policies) {
  if (!on_mock()) skip("only the mock GPU counts its pins");
  const Gpu gpu(4 * MiB);
  constexpr size_t margin = 256 * KiB;
  gpu.sends(gpu.view(calloc(gpu.bytes, 1)), 0);
  const Words block = gpu.resized(gpu.bytes + 2 * margin).allocate();
  REQUIRE(is_block(block.data()));
  gpu.round_trip(fill(block, 1).subspan(words_in(margin), words_in(gpu.bytes)));
  REQUIRE(holds(block.first(words_in(margin)), 1));
  REQUIRE_THAT(controls().pinned_bytes, >=, gpu.bytes);
  REQUIRE_THAT(controls().pinned_bytes, <, gpu.bytes + margin);
}

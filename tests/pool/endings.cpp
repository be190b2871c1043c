// The end of a context, and of the process, while blocks are live, spare and in the making.
#include <atomic>
#include <vector>

#include "pool/gpu.h"

using namespace pool;

namespace {

// Each holds the pattern of its index, the last one perhaps on the device only.
auto& live = *new std::vector<Words>;

void add_result(const Gpu& gpu) {
  const auto seed = static_cast<Word>(live.size());
  REQUIRE(gpu.sends(fill(live.emplace_back(gpu.allocate()), seed), seed));
}

void check_results() {
  for (Word seed = 0; seed < live.size(); ++seed) REQUIRE(holds(live[seed], seed));
}

void fill_pool(const Gpu& gpu) {
  gpu.resized(MiB).warm_up();
  // A slow pin keeps a block in the making.
  controls().fails = [](mock_gpu::Call call) {
    if (call == mock_gpu::mapping && gettid() != getpid()) usleep(20'000);
    return false;
  };
  while (live.size() < 5) add_result(gpu);
  gpu.receive(live.back(), 4);
}

void end_context(const Gpu& gpu) {
  REQUIRE_CL(clReleaseMemObject(gpu.data));
  gpu.release();
}

}  // namespace

CASE(context_end, leaves_blocks_and_no_pins) {
  const Gpu gpu;
  fill_pool(gpu);
  end_context(gpu);
  REQUIRE_IF_MOCK(controls().live_pins, ==, 0);
  check_results();

  const Gpu next;
  for (const Words array : live) next.round_trip(array), free(array.data());
  next.warm_up();
  next.resized(MiB).warm_up();
}

CASE(context_end, spares_another_contexts_pins) {
  const Gpu staying, leaving;
  const Words own = staying.pinned_block(), foreign = leaving.pinned_block();
  staying.round_trip(foreign);
  leaving.round_trip(own);
  leaving.receive(own, 1);
  end_context(leaving);
  const Counters before = Counters::now();
  REQUIRE(staying.sends(own, 1));
  REQUIRE_IF_GPUVM(before.since().pinned, ==, staying.bytes);
  staying.round_trip(foreign);
}

CASE(exit, leaves_blocks_to_exit_handlers) {
  atexit([] {
    check_results();
    REQUIRE_IF_MOCK(controls().pinned_bytes, <=, probe_bytes);
    for (const Words array : live) free(array.data());
    void* const zeroes = calloc(huge_page_bytes, 1);
    REQUIRE(is_zero({static_cast<Word*>(zeroes), words_in(huge_page_bytes)}));
    free(zeroes);
  });
  fill_pool(Gpu());
}

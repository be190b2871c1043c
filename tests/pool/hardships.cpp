// Without huge pages, pins or address space the pool is slower, and still right.
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <vector>

#include "limits/cap.h"
#include "pool/gpu.h"
#include "support/status.h"

using namespace pool;

static void keep_frames(const Gpu& gpu, unsigned count) {
  std::vector<Words> kept;
  while (kept.size() < count) gpu.round_trip(kept.emplace_back(gpu.allocate()));
  for (const Words array : kept) gpu.round_trip(array), free(array.data());
}

CASE(hardships, no_huge_pages, .modes = ~mode::plain) {
  REQUIRE(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  const Gpu gpu;
  gpu.warm_up();
  keep_frames(gpu, 5);
  REQUIRE_THAT(status_bytes("AnonHugePages:", "/proc/self/smaps_rollup"), ==, 0);
}

CASE(hardships, little_memory_may_be_locked, .modes = both_policies) {
  const Gpu gpu(4 * MiB);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct none[2]{};
  REQUIRE(syscall(SYS_capset, &header, none) == 0);  // or the limit would not bind root
  const Cap cap(RLIMIT_MEMLOCK, 1 * MiB);
  gpu.frames(3);
  keep_frames(gpu, 5);
  REQUIRE(is_block(gpu.allocate().data()));
}

CASE(hardships, every_pin_is_refused, .modes = both_policies) {
  if (!on_mock()) skip("only the mock GPU refuses on request");
  const Gpu gpu;
  static std::atomic<unsigned> refusals = 0;
  controls().fails = [](mock_gpu::Call call) { return call == mock_gpu::mapping && ++refusals; };
  gpu.frames(12);
  const unsigned before = refusals;
  keep_frames(gpu, 5);
  REQUIRE_THAT(before, >, 0);
  REQUIRE_THAT(refusals, ==, before);  // it has stopped asking
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
}

CASE(hardships, later_pins_are_refused, .modes = both_policies) {
  if (!on_mock()) skip("only the mock GPU refuses on request");
  const Gpu gpu;
  const Words pinned = gpu.pinned_block();
  controls().fails = [](mock_gpu::Call call) { return call == mock_gpu::mapping; };
  keep_frames(gpu, 6);
  const Counters before = Counters::now();
  gpu.round_trip(pinned);
  REQUIRE_THAT(before.since().pinned, ==, 2 * gpu.bytes);
}

CASE(hardships, the_driver_only_pretends_to_pin, .modes = both_policies) {
  if (!on_mock()) skip("only the mock GPU pretends on request");
  const Gpu gpu;
  controls().follows_pinned_pages = false;
  keep_frames(gpu, 5);
  REQUIRE_THAT(controls().pins_made, >, 0);
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
}

CASE(hardships, the_driver_begins_to_pretend, .modes = both_policies) {
  if (!on_mock()) skip("only the mock GPU pretends on request");
  const Gpu gpu;
  const Words pinned = gpu.pinned_block();
  controls().follows_pinned_pages = false;
  const size_t pins = controls().pins_made;
  const Counters before = Counters::now();
  keep_frames(gpu, 6);
  REQUIRE_THAT(controls().pins_made, >, pins);
  REQUIRE_THAT(before.since().pinned, ==, 0);
  gpu.round_trip(pinned);
  await([&] { return controls().pinned_bytes <= gpu.bytes + probe_bytes; });
}

CASE(hardships, limited_address_space_is_not_spent_on_blocks, .modes = one_publisher) {
  const Gpu gpu;
  const Cap cap(RLIMIT_AS, status_bytes("VmSize:") + 4 * GiB);
  gpu.frames(4);
  REQUIRE(!is_block(gpu.allocate().data()));
  REQUIRE_THAT(Counters::now().pinned, ==, 0);
}

CASE(hardships, spares_and_pins_yield_their_address_space, .modes = both_policies) {
  const Gpu gpu(4 * MiB);
  gpu.warm_up();
  keep_frames(gpu, 10);
  const Words live = gpu.receive(gpu.allocate(), 1);
  {
    // More than the shadows could make room for, or than one of the allocator's own heaps holds.
    const Cap cap(RLIMIT_AS, status_bytes("VmSize:") + 8 * MiB);
    void* const large = malloc(72 * MiB);
    REQUIRE(large);
    free(large);
  }
  REQUIRE(holds(live, 1));
  gpu.frames(2);
}

// A call costs the same however many came before it. Where no count shows that, there are so many that
// quadratic time would be a hang.
#include <random>

#include "engine/fixture.h"
#include "memory/settle.h"
#include "os/range_tree.h"

namespace fake {
namespace {

using Scaling = Engine;
using os::RangeTree;

TEST(RangeTree, finds_what_a_scan_finds) {
  std::mt19937 random(1);
  const auto any_range = [&] {
    const Address begin = random() % 200;
    return Range{begin, begin + 1 + random() % (random() % 8 ? 3 : 100)};
  };
  RangeTree tree;
  std::array<RangeTree::Node, 100> nodes;
  std::vector<RangeTree::Node*> sorted;
  for (int step = 0; step < 5000; ++step) {
    RangeTree::Node& node = nodes[random() % nodes.size()];
    if (std::erase(sorted, &node)) {
      tree.erase(node);
    } else {
      node.range = any_range();
      tree.insert(node);
      const auto key = [](const RangeTree::Node* one) { return std::pair(one->range.begin, one->range.end); };
      sorted.insert(std::ranges::upper_bound(sorted, key(&node), {}, key), &node);
      ASSERT_EQ(tree.find(node.range), &node);
    }
    const Range wanted = any_range();
    std::vector<RangeTree::Node*> found, expected = sorted;
    std::erase_if(expected, [&](const RangeTree::Node* one) { return !one->range.overlaps(wanted); });
    tree.for_each_in(wanted, [&](RangeTree::Node& one) { found.push_back(&one); });
    ASSERT_EQ(found, expected);
    ASSERT_EQ(tree.last_in(wanted), expected.empty() ? nullptr : expected.back());
  }
}

TEST_F(Scaling, queued_reads) {
  constexpr size_t reads = 100'000;
  const auto marker = [](void* queue) { return static_cast<InOrderQueue*>(queue)->enqueue([] {}); };
  for (size_t index = 0; index < reads; ++index) {
    pending_io::add(
        {&gpu.queue, Range::of(host + 8 * index, 8), Access::write, pending_io::Kind::ordinary, {}, marker});
    pending_io::forget_up_to(&other_queue, pending_io::latest_number());
    engine::wait_for_downloaded_edges(mapping);
    if (index % 100) continue;
    pending_io::give_fences();
    ASSERT_EQ(pending_io::busy_part(mapping), Range::of(host, 8 * index + 8).outer(page));
  }
  EXPECT_LT(gpu.queue.polls, 5 * reads);
}

TEST_F(Scaling, shared_ranges) {
  constexpr size_t ranges = 50'000;
  for (size_t index = 0; index < ranges; ++index) engine::begin_sharing(Range::of(host + index, 8));
  for (size_t index = 0; index < ranges; ++index) {
    ASSERT_FALSE(engine::track(Range::of(host + ranges, block)));
    engine::end_sharing(Range::of(host + index, 8));
  }
  EXPECT_TRUE(engine::track(Range::of(host + ranges, block)));
}

TEST_F(Scaling, queued_uploads) {
  constexpr size_t uploads = 2000;
  for (size_t index = 0; index < uploads; ++index) {
    ++gpu.kernels;
    ASSERT_TRUE(start(Direction::upload, {0, block}).done);
  }
  EXPECT_EQ(LockedArray(mapping)->replicas[0]->pending.size(), 1U);
  EXPECT_LT(gpu.queue.polls, 10 * uploads);
}

TEST_F(Scaling, fetches_among_queued_downloads) {
  constexpr size_t part = 4 * page, parts = bytes / part;
  leave_on_device(2);
  for (size_t index = 0; index < parts; ++index)
    ASSERT_TRUE(start(Direction::download, {index * part, (index + 1) * part}).done);
  for (size_t index = 0; index < parts; ++index)
    settle_exactly(Range::of(host + index * part, part), Access::read);
  EXPECT_LT(gpu.queue.polls, 30 * parts);
  EXPECT_TRUE(holds(host, 2));
}

}  // namespace
}  // namespace fake

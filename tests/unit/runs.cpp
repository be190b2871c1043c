#include "memory/runs.h"

#include <gtest/gtest.h>

#include <random>

#include "memory/array.h"
#include "memory/read_ahead.h"

namespace gpuvm {
namespace {

constexpr size_t page = 4 * KiB;
constexpr Address base = 64 * GiB + 3 * page;
constexpr Copies device_only = 1, shared = host_copy | 1;

TEST(runs, agree_with_a_state_for_each_page_and_count_their_mappings) {
  constexpr size_t count = 64;
  constexpr Copies choices[] = {host_copy, shared, device_only, 3, shared | clean_copy};
  std::minstd_rand random(1);
  const size_t mappings_before = Runs::total_mappings();
  Runs runs;
  runs.reset({base, base + count * page});
  std::vector<Copies> expected(count, host_copy);
  for (unsigned step = 0; step < 20'000; ++step) {
    const size_t first = random() % count, end = first + 1 + random() % (count - first) / (1 + random() % 8);
    const Copies copies = choices[random() % std::size(choices)];
    runs.assign({base + first * page, base + end * page}, copies);
    std::fill(expected.data() + first, expected.data() + end, copies);

    std::vector<Copies> found;
    size_t walked = 0;
    for (const gpuvm::Run run : runs.in(Range::everything())) {
      ASSERT_TRUE(found.empty() || found.back() != run.copies) << "not merged at step " << step;
      found.insert(found.end(), run.pages.size() / page, run.copies);
      ++walked;
    }
    ASSERT_TRUE(found == expected) << step;
    ASSERT_EQ(Runs::total_mappings() - mappings_before, runs.all_host() ? 0 : walked + 1);
  }
  runs.reset({});
  EXPECT_EQ(Runs::total_mappings(), mappings_before);
}

// An array on a device whose faults are served as planned, with all the reading ahead done at once.
struct Planned {
  static constexpr size_t bytes = 256 * MiB;

  Planned() { runs.reset({base, base + bytes}), runs.assign(runs.pages(), device_only); }
  ~Planned() { runs.reset({}); }

  void touch(size_t offset) {
    const Range needed = Range{base + offset, base + offset + 1}.outer(page);
    if (runs.at(needed.begin).copies != device_only) return;
    ++faults;
    FaultPlan plan = plan_fault(runs, history, needed, Access::read);
    ASSERT_TRUE(plan.now.contains(needed));
    for (Range piece = plan.now; !piece.empty(); piece = plan.later.next())
      runs.assign(piece.clip(runs.pages()), shared);
  }

  size_t fetched() const {
    size_t sum = 0;
    for (const Run run : runs.in(runs.pages())) sum += run.copies == shared ? run.pages.size() : 0;
    return sum;
  }

  Runs runs;
  FaultHistory history;
  size_t faults = 0;
};

TEST(read_ahead, a_few_stray_touches_fetch_little) {
  Planned array;
  for (const size_t offset : {size_t{0}, 200 * MiB, 31 * MiB, Planned::bytes - 1}) array.touch(offset);
  EXPECT_EQ(array.faults, 4U);
  EXPECT_LE(array.fetched(), 4 * block_bytes);
}

TEST(read_ahead, a_scan_in_either_direction_faults_seldom) {
  for (const bool backward : {false, true}) {
    Planned array;
    for (size_t offset = 0; offset < Planned::bytes; offset += page)
      array.touch(backward ? Planned::bytes - 1 - offset : offset);
    EXPECT_LE(array.faults, 32U) << backward;
  }
}

TEST(read_ahead, a_short_scan_does_not_fetch_the_rest) {
  Planned array;
  for (size_t offset = 0; offset < 2 * MiB; offset += page) array.touch(offset);
  EXPECT_LE(array.fetched(), 16 * MiB);
}

TEST(read_ahead, long_strides_are_followed_without_their_gaps) {
  Planned array;
  for (size_t offset = 0; offset < Planned::bytes; offset += 2 * MiB) array.touch(offset);
  EXPECT_LE(array.faults, 32U);
  EXPECT_LE(array.fetched(), Planned::bytes / 8);
}

TEST(read_ahead, touches_everywhere_cost_far_fewer_faults_than_there_are_blocks) {
  Planned array;
  std::minstd_rand random(1);
  for (unsigned touch = 0; touch < 100'000; ++touch) array.touch(random() % Planned::bytes);
  EXPECT_LE(array.faults, Planned::bytes / block_bytes / 4);
}

TEST(read_ahead, one_reader_takes_turns_among_scans) {
  constexpr Address low = 64 * GiB, high = 65 * GiB;
  Scans scans;
  for (unsigned round = 0; round < 3; ++round) {
    EXPECT_TRUE(scans.add({{low, low + 3 * block_bytes}, false, block_bytes}, Access::read));
    EXPECT_FALSE(scans.add({{high, high + 3 * block_bytes}, false, block_bytes}, Access::write));
    const Scans::Piece first = scans.next(), second = scans.next();
    EXPECT_NE(first.access, second.access);
    size_t bytes = first.pages.size() + second.pages.size();
    while (const size_t piece = scans.next().pages.size()) bytes += piece;
    EXPECT_EQ(bytes, 6 * block_bytes);
  }
}

// Programs link arrays by the hundred thousand, and scan few of them.
TEST(read_ahead, takes_little_room_in_an_array_that_is_not_scanned) { EXPECT_LE(sizeof(Array), 320U); }

}  // namespace
}  // namespace gpuvm

#include "memory/page_set.h"

#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

// The ranges run between a few random addresses of all magnitudes, so that a flag for each stretch is the
// model.
TEST(page_sets, agree_with_a_model_at_every_scale) {
  using namespace gpuvm;
  std::mt19937_64 random(1);
  std::set<Address> chosen{0, known_addresses.end};
  for (Address near = 0; chosen.size() < 64;) {
    near = (near + (random() >> (17 + random() % 36))) % known_addresses.end;
    chosen.insert(align_down(near, page_bytes << random() % 3 * 4));
  }
  const std::vector<Address> bounds(chosen.begin(), chosen.end());
  std::vector<bool> model(bounds.size() - 1);
  PageSet set(PageSet::Errs::smaller);
  for (int step = 0; step < 20'000; ++step) {
    const size_t first = random() % model.size(), most = step % 3 ? 4 : model.size();
    const size_t end = std::min(first + 1 + random() % most, model.size());
    const Range pages{bounds[first], bounds[end]};
    size_t members = 0;
    for (size_t index = first; index < end; ++index) members += model[index];
    ASSERT_EQ(set.contains(pages), members == end - first);
    ASSERT_EQ(set.overlaps(pages), members != 0);
    const bool member = random() % 2;
    member ? set.insert(pages) : set.erase(pages);
    for (size_t index = first; index < end; ++index) model[index] = member;
  }
}

#include "memory/page_set.h"

namespace gpuvm {

// Calls visit(word, mask) for the bits of these pages, until it answers false.
template <class Visitor>
bool PageSet::all_words(Range pages, bool answer_without_leaf, Visitor visit) const {
  for (Range left = pages.clip(known_addresses); !left.empty();) {
    Leaf* leaf = table_.find(left.begin);
    if (!leaf && !answer_without_leaf) return false;
    const Range step{left.begin,
                     std::min(left.end, align_up(left.begin + 1, leaf ? word_span : table_.leaf_span))};
    left.begin = step.end;
    if (!leaf) continue;
    const uint64_t mask = UINT64_MAX >> (64 - step.size() / page_bytes) << (step.begin / page_bytes % 64);
    if (!visit((*leaf)[step.begin / word_span % leaf->size()], mask)) return false;
  }
  return true;
}

bool PageSet::insert(Range pages) {
  const Range spanned = pages.clip(known_addresses).outer(table_.leaf_span);
  for (Address address = spanned.begin; address < spanned.end; address += table_.leaf_span)
    table_.find_or_add(address);
  return all_words(pages, false, [](Bits& word, uint64_t mask) {
    if (~word & mask) word |= mask;
    return true;
  });
}

void PageSet::erase(Range pages) {
  all_words(pages, true, [](Bits& word, uint64_t mask) {
    if (word & mask) word &= ~mask;
    return true;
  });
}

bool PageSet::contains(Range pages) const {
  return known_addresses.contains(pages) &&
         all_words(pages, false, [](const Bits& word, uint64_t mask) { return (word & mask) == mask; });
}

bool PageSet::overlaps(Range pages) const {
  return !all_words(pages, true, [](const Bits& word, uint64_t mask) { return (word & mask) == 0; });
}

}  // namespace gpuvm

#include "memory/page_set.h"

namespace gpuvm {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// The first pages, as far as they lie under one entry.
Range first_part(Range pages, unsigned shift) {
  return {pages.begin, std::min(pages.end, align_up(pages.begin + 1, size_t{1} << shift))};
}

}  // namespace

void PageSet::assign(Range pages, bool member) {
  assign(root_, root_shift, pages.clip(known_addresses), 0, (clock_ += 2) + member);
  std::atomic_thread_fence(std::memory_order_seq_cst);  // the caller goes on to look for arrays there
}

// NOLINTNEXTLINE(misc-no-recursion): nine levels at most
void PageSet::assign(Node& node, unsigned shift, Range pages, Mark above, Mark mark) {
  for (Range part; !pages.empty(); pages.begin = part.end) {
    part = first_part(pages, shift);
    const size_t index = (part.begin >> shift) % fanout;
    if (part.size() >> shift) {
      node.marks[index].store(mark, relaxed);
      continue;
    }
    const Mark newest = std::max(above, node.marks[index].load(relaxed));
    if (!node.children[index] && newest % 2 == mark % 2) continue;
    if (Node* child = find_or_add(node.children[index])) {
      if (child->changed <= newest) child->changed = mark;
      assign(*child, shift - fanout_bits, part, newest, mark);
    } else if (mark % 2 == (errs_ == Errs::larger)) {
      node.marks[index] = mark;
    }
  }
}

bool PageSet::has_any(Range pages, bool member) const {
  return has_any(root_, root_shift, pages.clip(known_addresses), 0, member);
}

// NOLINTNEXTLINE(misc-no-recursion): as above
bool PageSet::has_any(const Node& node, unsigned shift, Range pages, Mark above, bool member) {
  for (Range part; !pages.empty(); pages.begin = part.end) {
    part = first_part(pages, shift);
    const size_t index = (part.begin >> shift) % fanout;
    const Mark newest = std::max(above, node.marks[index].load());
    const Node* child = node.children[index];
    if (child && child->changed > newest ? has_any(*child, shift - fanout_bits, part, newest, member)
                                         : newest % 2 == member)
      return true;
  }
  return false;
}

}  // namespace gpuvm

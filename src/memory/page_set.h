#pragma once

#include "memory/sparse_table.h"

namespace gpuvm {

inline constexpr size_t page_bytes = 4 * KiB;

// A set of pages, without locks, at a cost that does not grow with the size of a range. Ranges are
// page-aligned.
//
// It is a radix tree. A change leaves a dated mark on the few entries that make up its range, and of the marks
// on the way down to a page the newest counts. So changes to different pages never write the same mark.
class PageSet {
 public:
  // Which way the set errs when there is no memory for a change.
  enum class Errs : bool { smaller, larger };
  constexpr explicit PageSet(Errs errs) : errs_(errs) {}

  void insert(Range pages) { assign(pages, true); }
  void erase(Range pages) { assign(pages, false); }

  bool contains(Range pages) const { return known_addresses.contains(pages) && !has_any(pages, false); }
  bool overlaps(Range pages) const { return has_any(pages, true); }

 private:
  using Mark = uint64_t;  // twice the date, plus one for members
  static constexpr unsigned fanout_bits = 4, fanout = 1 << fanout_bits;
  static constexpr unsigned root_shift = 44;  // of the bytes under one of its entries

  struct Node {
    std::atomic<Mark>
        changed;  // older than a mark above only if that overrides all marks in and below the node
    std::array<std::atomic<Mark>, fanout> marks;
    std::array<std::atomic<Node*>, fanout> children;
  };

  void assign(Range pages, bool member);
  void assign(Node& node, unsigned shift, Range pages, Mark above, Mark mark);
  bool has_any(Range pages, bool member) const;
  static bool has_any(const Node& node, unsigned shift, Range pages, Mark above, bool member);

  Node root_{};
  std::atomic<Mark> clock_ = 0;
  Errs errs_;
};

}  // namespace gpuvm

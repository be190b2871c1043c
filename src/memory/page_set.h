#pragma once

#include "memory/sparse_table.h"

namespace gpuvm {

inline constexpr size_t page_bytes = 4 * KiB;

// A bit for each page, without locks. Ranges are page-aligned.
class PageSet {
 public:
  // False if there was no memory for all of them.
  bool insert(Range pages);
  void erase(Range pages);

  bool contains(Range pages) const;
  bool overlaps(Range pages) const;

 private:
  using Bits = std::atomic<uint64_t>;
  static constexpr size_t word_span = 64 * page_bytes;
  using Leaf = std::array<Bits, 4 * GiB / word_span>;

  template <class Visitor>
  bool all_words(Range pages, bool answer_without_leaf, Visitor visit) const;

  SparseTable<Leaf> table_;
};

}  // namespace gpuvm

#pragma once

#include "memory/sparse_table.h"

namespace gpuvm {

// The live heap blocks that are large enough to be worth tracking. Blocks are disjoint, so at most one starts
// in each granule of the smallest size, and only the block's owner writes its slot: plain stores are enough.
class HeapBlocks {
 public:
  static constexpr size_t smallest = 64 * KiB;

  void insert(Range block);

  // Returns the block that started there, or an empty range.
  Range erase(Address start);
  Range starting_at(Address start) const;  // likewise

  // All that free() pays for a small block. Seldom wrong, and never when it says no.
  bool may_start_at(Address address) const {
    const Leaf* leaf = table_.find(address);
    return __builtin_expect(leaf != nullptr, true) &&
           static_cast<uint16_t>((*leaf)[index(address)].load(std::memory_order_relaxed)) ==
               static_cast<uint16_t>(address);
  }

  // The block that holds this byte, or an empty range.
  Range around(Address address) const;

  // Of all blocks, now and at most.
  size_t live_bytes() const { return live_bytes_; }
  size_t peak_bytes() const { return peak_bytes_; }

 private:
  // A slot holds size * smallest + the block's offset in its granule.
  using Leaf = std::array<std::atomic<uint64_t>, 4 * GiB / smallest>;
  static size_t index(Address address) { return static_cast<uint32_t>(address) / smallest; }

  Range starting_in(Address granule) const;

  SparseTable<Leaf> table_;
  std::atomic<size_t> largest_ = 0;  // bounds the search backwards
  std::atomic<size_t> live_bytes_ = 0, peak_bytes_ = 0;
};

inline constinit HeapBlocks heap_blocks;

}  // namespace gpuvm

#include "memory/heap_blocks.h"

#include "os/atomics.h"

namespace gpuvm {

void HeapBlocks::insert(Range block) {
  Leaf* leaf = known_addresses.contains(block) ? table_.find_or_add(block.begin) : nullptr;
  if (!leaf) return;
  erase(block.begin);  // one guard may have called another
  raise_to(largest_, block.size());
  raise_to(peak_bytes_, live_bytes_ += block.size());
  (*leaf)[index(block.begin)].store(block.size() * smallest + block.begin % smallest,
                                    std::memory_order_release);
}

Range HeapBlocks::starting_at(Address start) const {
  const Range block = starting_in(align_down(start, smallest));
  return block.begin == start ? block : Range{};
}

Range HeapBlocks::erase(Address start) {
  const Range block = starting_at(start);
  if (block.empty()) return {};
  (*table_.find(start))[index(start)].store(0, std::memory_order_release);
  live_bytes_ -= block.size();
  return block;
}

Range HeapBlocks::starting_in(Address granule) const {
  const Leaf* leaf = known_addresses.contains(granule) ? table_.find(granule) : nullptr;
  const uint64_t slot = leaf ? (*leaf)[index(granule)].load(std::memory_order_acquire) : 0;
  const Address start = granule + slot % smallest;
  return {start, start + slot / smallest};
}

Range HeapBlocks::around(Address address) const {
  const Address lowest = align_down(address - std::min<Address>(address, largest_), smallest);
  for (Address above = align_down(address, smallest) + smallest; above > lowest; above -= smallest) {
    const Range block = starting_in(above - smallest);
    if (!block.empty() && block.begin <= address) return block.contains(address) ? block : Range{};
  }
  return {};
}

}  // namespace gpuvm

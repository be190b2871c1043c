#pragma once

#include <array>
#include <atomic>

#include "memory/record_pool.h"
#include "os/pages.h"

namespace gpuvm {

// The guards record nothing above this. Linux maps there only when asked to.
inline constexpr Range known_addresses{0, Address{1} << 47};

// One zeroed Leaf for each 4 GiB of addresses in use. It takes no lock, so signal handlers and the child of a
// fork can use it, and leaves are never freed.
template <class Leaf>
class SparseTable {
 public:
  static constexpr size_t leaf_span = 4 * GiB;

  // Null if nothing was ever stored there. Unknown addresses wrap around.
  Leaf* find(Address address) const { return leaves_[index(address)].load(std::memory_order_acquire); }

  // Null if there is no memory for it.
  Leaf* find_or_add(Address address) { return gpuvm::find_or_add(leaves_[index(address)]); }

 private:
  static constexpr size_t leaf_count = known_addresses.end / leaf_span;
  static size_t index(Address address) { return address / leaf_span % leaf_count; }

  std::array<std::atomic<Leaf*>, leaf_count> leaves_{};
};

}  // namespace gpuvm

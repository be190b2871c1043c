// The sizes that the pool serves: those of the process's latest large transfers. The pool's lock guards them.
#pragma once

#include "device/device.h"

namespace gpuvm {

struct BlockSize {
  // Allocations that commit or clear memory use up credit, and transfers earn it. So a size that a program
  // mostly allocates for other uses costs it little.
  static constexpr unsigned credit_per_transfer = 2, most_credit = 8;

  std::atomic<size_t> bytes;
  unsigned credit;
  unsigned blocks_used;  // by a transfer in their first life
  uint64_t last_transfer;

  bool is_about(size_t other) const { return other >= bytes - bytes / 8 && other <= bytes + bytes / 8; }
};

// Null if there is none. Without the lock, that is all that the answer tells.
BlockSize* find_block_size(size_t bytes);

// Takes the place of the one that has gone longest without a transfer.
void add_block_size(size_t bytes);

// Whole huge pages, unless that would waste more than an eighth.
size_t block_capacity(size_t bytes);

}  // namespace gpuvm

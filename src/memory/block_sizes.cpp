#include "memory/block_sizes.h"

#include "os/pages.h"

namespace gpuvm {
namespace {

constinit std::array<BlockSize, 16> sizes{};
constinit uint64_t transfers = 0;

}  // namespace

BlockSize* find_block_size(size_t bytes) {
  for (BlockSize& size : sizes) {
    if (!size.bytes) break;
    if (size.is_about(bytes)) return &size;
  }
  return nullptr;
}

void add_block_size(size_t bytes) {
  BlockSize* size = find_block_size(bytes);
  if (!size) {
    size = std::ranges::min_element(sizes, {}, &BlockSize::last_transfer);
    size->credit = size->blocks_used = 0;
    size->bytes = bytes;
  }
  size->credit = std::min(size->credit + BlockSize::credit_per_transfer, BlockSize::most_credit);
  size->last_transfer = ++transfers;
}

size_t block_capacity(size_t bytes) {
  const size_t huge = align_up(bytes, os::huge_page_size);
  return huge - bytes <= bytes / 8 ? huge : align_up(bytes, 32 * KiB);
}

}  // namespace gpuvm

// The pool of host blocks: memory of the sizes that the process transfers, on huge pages, recycled with its
// pin. It is a cache in front of the program's own allocator. Whenever anything unusual happens to a block, the
// pool merely forgets it, and it is an ordinary allocation from then on.
#pragma once

#include "device/device.h"
#include "memory/spare_limits.h"

namespace gpuvm {

// Where blocks come from: mappings that have had a page populated. Both are called with no lock held, by
// workers too.
struct BlockSource {
  void* (*allocate)(size_t alignment, size_t bytes);
  void (*free)(Range pages);
};

// Smaller arrays gain nothing from a pin.
inline constexpr size_t smallest_block = 224 * KiB;

// For each large transfer to a device with its own memory. The runtime has started.
void note_transfer_size(size_t bytes);

enum class Contents : bool { any, zeroes };

// Empty if the caller has to ask the allocator. Keeps errno.
Range take_block(const BlockSource& source, size_t bytes, size_t alignment, Contents contents);

// The block that starts here, if the program has one. Takes no lock if not.
Range block_at(Address start);

// For such a block, once it is freed and holds no array. False if the caller has to free it after all.
[[nodiscard]] bool recycle_block(Range pages);

struct Block {
  Range pages;  // empty if there is none
  size_t asked_for = 0;

  bool ends_with(Range bytes) const { return bytes.end == pages.begin + asked_for; }
};
Block block_around(Range bytes);
bool lies_in_block(Range bytes);  // takes no lock
bool any_block(Range bytes);      // likewise

// For an array with so many bytes to move. If the program seems to keep its blocks, a worker makes the next.
void note_block_use(Range bytes, Device& device, size_t moving);

// False if they have to stay, with their contents.
bool discard_block_pages(Range pages);

// From now on, only the allocator takes pages from a block, as once the process has stepped down.
void keep_pages_of_blocks();

// Before the device goes.
void forget_device_of_blocks(const Device& device);

// Forgets the program's blocks among the bytes, and retires all pins of blocks there. Async-signal-safe.
void forget_blocks(Range bytes);

// These three are for workers. The first keeps what the allowance does.
void trim_spare_blocks(size_t mapped_just_now);
void free_spare_blocks(uint64_t unused_for_ns);
void empty_pool();  // also waits until all pins are undone

}  // namespace gpuvm

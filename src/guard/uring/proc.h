// What Linux tells of rings. Nothing here allocates or locks, but it needs some KiB of stack.
#pragma once

#include <optional>

#include "os/file.h"
#include "os/range.h"

namespace gpuvm::guard::uring {

// It tells rings apart from Linux 5.16 on. Zero if the descriptor is surely no ring.
uint32_t inode_of(int descriptor);
bool is_ring(int descriptor);

// False if the descriptors cannot be listed.
template <class Visit>
bool for_each_ring(Visit visit) {
  return os::File("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY).for_each_number([&](int descriptor) {
    if (is_ring(descriptor)) visit(descriptor);
  });
}

struct Status {
  uint32_t size = 0, completions = 0;  // of the queues
  uint32_t head = 0, tail = 0;
  bool is_polled_by_thread = false;
  bool waits_with_memory = false;

  // Of the entry at the position that was asked for, if Linux lists it.
  std::optional<uint32_t> slot;
  bool is_wide = false;
};

// Nothing if Linux is too old, or the ring stays busy. The function gets the registered buffers.
std::optional<Status> status_of(int descriptor, uint32_t position = 0, void (*on_buffer)(Range) = nullptr);

// Where the program has mapped the ring. Either may be empty.
struct Mappings {
  Range queue, entries;
};
Mappings mappings_of(uint32_t inode);

// Of any ring. Some versions of Linux do not name it in the status of a ring that it is working on.
bool has_polling_thread();

// Whether the program has mapped a ring and closed its descriptor.
bool has_closed_ring();

}  // namespace gpuvm::guard::uring

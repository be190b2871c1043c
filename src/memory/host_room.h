// Shadows and pins take address space. Spare blocks take the host's memory, and on some devices so do shadows.
// They get a share of what the process has left, and give it up before an allocation of the program's fails or
// gets the process killed.
#pragma once

#include <atomic>
#include <cerrno>

#include "memory/block_pool.h"
#include "memory/pins.h"

namespace gpuvm {

// The most that this device's shadows may take.
size_t host_budget(Device& device);

// Whether the process has grown enough for another look at the budgets. Unlike that look, it opens no file,
// which at a random moment could take the descriptor that the program expects next.
bool has_grown();

// Counts what the caches of shadows gain and lose.
void note_cached(const Device& device, ptrdiff_t bytes);

inline constinit std::atomic<size_t> shadow_bytes = 0;

inline size_t yieldable_bytes() { return shadow_bytes + spare_block_bytes + pinned_bytes; }

// Set with the first cache. Makes all of them fit their budgets, or empties them.
enum class Shrink : uint8_t { to_budget, to_nothing };
inline constinit std::atomic<void (*)(Shrink)> shrink_caches = nullptr;

// The first is for an allocation that has succeeded. After one that failed, the second tells whether to try
// again. Both are async-signal-safe and keep errno.
void note_allocated(size_t bytes);
bool yield_host_memory();

// For the guards of calls that allocate. `failed` tells from the result whether memory was short.
template <class Allocate, class Failed>
auto with_host_room(size_t bytes, Allocate allocate, Failed failed) {
  const int program_errno = errno;
  auto result = allocate();
  if (!failed(result)) {
    if (bytes >= 64 * KiB && yieldable_bytes() != 0) note_allocated(bytes);
  } else if (yieldable_bytes() != 0 && yield_host_memory()) {
    errno = program_errno;
    result = allocate();
  }
  return result;
}

}  // namespace gpuvm

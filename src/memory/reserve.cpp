#include "memory/reserve.h"

#include <atomic>

#include "os/message.h"

namespace gpuvm {
namespace {

// Never touched. Staging takes a power of two of it, and the rest is for the driver's own allocations.
constexpr size_t reserved_bytes = 7 * MiB;
constexpr size_t reserved_mappings = 64;
constexpr size_t driver_bytes = 512 * KiB, driver_mappings = 6;

constinit std::atomic<void*> reserve = nullptr;

// Null if the process has not that much to spare.
void* take(size_t bytes, size_t mappings) {
  auto* memory = static_cast<char*>(os::map(bytes));
  for (size_t page = 1; memory && page < mappings; page += 2) {
    if (os::protect(Range::of(memory + page * os::page_size(), os::page_size()), os::Protection::none))
      continue;
    os::unmap(Range::of(memory, bytes));
    return nullptr;
  }
  return memory;
}

}  // namespace

bool keep_reserve() {
  if (reserve) return true;
  void* memory = take(reserved_bytes, reserved_mappings);
  if (void* none = nullptr; memory && !reserve.compare_exchange_strong(none, memory))
    os::unmap(Range::of(memory, reserved_bytes));
  return memory;
}

RoomForDriver::RoomForDriver() : memory_(take(driver_bytes, driver_mappings)) {
  if (memory_) return;
  spend_reserve();
  memory_ = take(driver_bytes, driver_mappings);
}

RoomForDriver::~RoomForDriver() {
  if (memory_) os::unmap(Range::of(memory_, driver_bytes));
}

bool has_reserve() { return reserve; }

void spend_reserve() {
  if (void* memory = reserve.exchange(nullptr)) os::unmap(Range::of(memory, reserved_bytes));
}

void restore_protection(Range pages, os::Protection protection) {
  if (os::protect(pages, protection)) return;
  spend_reserve();
  if (!os::protect(pages, protection)) os::die("cannot restore the protection of ", pages);
}

}  // namespace gpuvm

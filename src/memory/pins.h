// The owner of all pins. A pin lies in one array or in one block of the pool, and ends with that at the latest.
// Its pages were pinned at a private address, the alias, and then moved to where the program sees them. So the
// driver takes the program's address for ordinary memory, and reaches the pages whatever their protection.
#pragma once

#include "device/transfer.h"
#include "os/pages.h"

namespace gpuvm {

struct Pin;

// Keeps a pin's alias good for new commands.
class PinInUse {
 public:
  PinInUse() = default;
  PinInUse(const Device& device, Range bytes);  // the lowest pin among the bytes, if it is this device's
  PinInUse(PinInUse&& other) noexcept : pin_(std::exchange(other.pin_, nullptr)) {}
  PinInUse& operator=(PinInUse&& other) noexcept { return std::swap(pin_, other.pin_), *this; }
  ~PinInUse();

  explicit operator bool() const { return pin_; }
  Pinned get() const;                            // empty without a pin
  void keep_until(const FenceRef& fence) const;  // for a command that outlasts this

 private:
  Pin* pin_ = nullptr;
};

// Whether it is worth trying: the device has not refused too often, and the budget has room.
bool can_pin(const Device& device, size_t bytes);
size_t pin_budget();  // of all the job's ranks on this machine

// Nobody can touch the pages meanwhile: they have no access, or nobody else knows of them. They keep their
// bytes, and have either the protection that they had or this one when it returns.
void pin(Device& device, Range pages, os::Protection after);

bool any_pin(Range bytes);  // takes no lock

// No new command uses these pins, and a worker undoes them once the old ones are over. Async-signal-safe.
void retire_pins(Range bytes);
void retire_all_pins();  // those in the making too
void retire_pins_unused_for(uint64_t ns);

// Retires all pins, and waits until they are undone.
void await_unpinning();

// Retires the pins of a device, or all, and waits until they are undone and no other work is visiting it.
void await_visits(Device* only = nullptr);

// Of the pins that are not undone yet.
inline constinit std::atomic<size_t> pinned_bytes = 0;

}  // namespace gpuvm

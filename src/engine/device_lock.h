// A reader-writer lock over gpuvm's own objects on the devices, so that no context ends while they are used.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/cancellation.h"

namespace gpuvm::engine {

// While one lives and holds, no context ends. With `for_deferral` no user event is unset either, so nothing
// that is enqueued meanwhile can be waiting for the program.
class DevicesInUse {
 public:
  explicit DevicesInUse(bool for_deferral);
  DevicesInUse(const DevicesInUse&) = delete;
  ~DevicesInUse();

  explicit operator bool() const { return holds_; }

 private:
  os::CancellationDeferred uncancellable_;
  bool holds_;
};

// Waits for every DevicesInUse, and keeps new ones waiting meanwhile. The caller has hidden its devices from
// those.
void await_device_users();

// The first also waits for the deferrals under way.
void before_user_event();
void after_user_event();

// The same for a callback of the program's, from when it could be called until it has returned.
void announce_callback();
void retire_callback();
bool any_callback_due();

// Either can make the device's work wait for the program.
bool work_may_wait_for_program();

// Grows with each copy that may have given an array a shadow, a pin or unfinished work.
inline constinit std::atomic<uint64_t> shadowed_copies = 0;

}  // namespace gpuvm::engine

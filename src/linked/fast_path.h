// Begins and ends uses of a resident array with no lock, since a lock needs system calls to keep signals away.
// Whoever locks the array closes the fast path and takes over its counts.
#pragma once

#include <atomic>
#include <optional>

#include "device/device.h"

namespace gpuvm::linked {

class FastPath {
 public:
  // False or empty if the caller must take the long way. `end` tells what the use may have done.
  bool begin(unsigned device_number, Access access);
  std::optional<Access> end(unsigned device_number, Device& device);
  void* handle(unsigned device_number) const;

  // What the fast path keeps in the place of the array and of one of its replicas.
  struct Uses {
    unsigned device_number, open;
    bool writing;
    QueuePosition last_write, last_use;
  };

  // Both need the array's lock. `most` is what a use may do without changing any page's state.
  void open(const Uses& uses, Access most);
  std::optional<Uses> close();

  // With the lock too: which buffer `handle` knows.
  void remember(unsigned device_number, const void* buffer);
  void forget() { named_buffer_ = 0; }

 private:
  struct State {
    uint16_t uses;
    uint16_t opening;  // so that an end cannot miss that the positions were taken and set anew
    uint16_t device_number;
    uint8_t allowed;  // 0 while closed, else 1 + the Access
    bool writing;
  };

  static constexpr unsigned address_bits = 48;

  std::atomic<State> state_{};
  uint16_t openings_ = 0;
  std::atomic<uint64_t> named_buffer_ = 0;  // a device number above a handle
  std::atomic<QueuePosition> last_write_ = 0;
  std::atomic<QueuePosition> last_use_ = 0;
};

}  // namespace gpuvm::linked

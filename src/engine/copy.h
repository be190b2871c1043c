// All that a front end and the engine know of each other: one copy, and its place in the program's queue.
#pragma once

#include <optional>

#include "device/device.h"
#include "device/host_layout.h"
#include "engine/device_lock.h"
#include "stats/counter_ids.h"

namespace gpuvm::engine {

// One call of the program's that moves bytes between host memory and a buffer.
struct Copy {
  Direction direction;
  HostLayout host;
  const void* buffer;
  bool linear = true;  // else a rectangle or an image, whose place in the buffer only the front end knows
  size_t offset = 0;   // in the buffer, if linear
  bool blocking = true;
  bool pageable = false;         // it blocks, and its turn has come before the engine sees it
  bool creates_buffer = false;   // so it has no queue of the program's
  bool closed_to_host = false;   // such a buffer takes only copies on the device
  const void* caller = nullptr;  // tells the program's call sites apart

  bool is_upload() const { return direction == Direction::upload; }
  Access host_access() const { return is_upload() ? Access::read : Access::write; }
  // What the host may no longer do once the copy is deferred.
  Access lost_access() const { return is_upload() ? Access::write : Access::read; }
};

struct Outcome {
  bool done = false;                        // else the driver has to make the copy
  Bypass why_not = Bypass::irregular_call;  // why it was not deferred, unless it is done and not direct
  bool is_direct = false;
  size_t pinned = 0;  // of a direct copy's bytes
};

// Holds a command back.
class Gate {
 public:
  virtual void open(bool succeeded) = 0;  // once, on any thread. If not `succeeded`, the command fails.

 protected:
  ~Gate() = default;
};

// Differs after any command that could have changed a buffer.
struct BufferVersion {
  uint64_t writes, kernels;
  const void* allocation;  // that the buffer lies in: its own handle may be reused in another
  bool operator==(const BufferVersion&) const = default;
};

// The commands that stand in for one Copy. Each runs after those before it, and moves bytes in the Copy's
// direction. A command returns false if the driver refused it or an earlier one.
class CommandStream {
 public:
  // Whether the driver would accept the program's call. Its copies on the device make fewer checks.
  virtual bool is_regular() = 0;
  // Where the shadow goes, or null. No device ends until the engine is done with it.
  virtual Device* device() = 0;

  // Waits for all that the program's call would come after. False if some of that failed.
  virtual bool await_turn() = 0;

  // Before any command: with null the program's queue, else one of gpuvm's. Sets `queue` and `in_order`.
  virtual void open(CopyQueue* own_queue) = 0;
  // After the last. If `done`, the program is told that they were its one call.
  virtual void close(bool done) = 0;

  // Before the first command, which then waits for the fence too.
  virtual void wait_for(const FenceRef& fence) = 0;

  virtual bool copy_on_device(Buffer& shadow, size_t shadow_offset, size_t buffer_offset, size_t bytes) = 0;
  // All of a Copy that is not linear. Its rows lie end to end in the shadow, as on the host.
  virtual bool copy_shape(Buffer& shadow, size_t shadow_offset) = 0;
  // Between the host and the shadow, or with null the program's buffer.
  virtual bool copy_host(Buffer* shadow, size_t offset, Range host, bool blocking) = 0;
  virtual void submit() = 0;

  // A direct copy needs these two, unless it is pageable. The first does nothing but spoil the shadow's first
  // byte. The second is for the next command, and null if the driver refuses.
  virtual bool mark(Buffer& /*shadow*/) { return false; }
  virtual Gate* add_gate() { return nullptr; }

  // A pageable one needs this instead. It lends the bytes of the program's buffer in the copy's turn, and keeps
  // other threads' commands out until the stream is closed. Null if the call would not have waited that long.
  virtual Buffer* hold_queue() { return nullptr; }

  // Nothing for a buffer whose bytes can change with no command. note_write adds one to `writes`.
  virtual std::optional<BufferVersion> buffer_version() { return {}; }
  virtual void note_write() {}

  // After a wait without a DevicesInUse, during which the device's end may have begun.
  bool resume(std::optional<DevicesInUse>& devices, const Device& same) {
    return devices.emplace(true) && device() == &same;
  }

  const void* in_order_queue() const { return in_order ? queue : nullptr; }

  void* queue = nullptr;
  bool in_order = true;
  bool refused = false;
  FenceRef first, last;  // of the commands so far

 protected:
  ~CommandStream() = default;
};

}  // namespace gpuvm::engine

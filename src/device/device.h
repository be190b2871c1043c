// All that the layers above know of a device. Back ends make these objects in the arena and end them in
// destroy().
#pragma once

#include <atomic>
#include <cstring>
#include <utility>

#include "os/access.h"
#include "os/atomics.h"
#include "os/lock.h"
#include "os/membership.h"
#include "os/range.h"
#include "os/vector.h"

namespace gpuvm {

class Device;
class Array;
struct Replica;

// A point in a device's work.
class Fence {
 public:
  virtual bool is_done() = 0;  // a fence that failed is not
  virtual bool has_failed() { return false; }
  [[nodiscard]] virtual bool wait() = 0;  // false if the work failed
  virtual void* native() = 0;             // the back end's event, or null for work of gpuvm's own

 protected:
  ~Fence() = default;
  virtual void destroy() = 0;

 private:
  friend class FenceRef;
  std::atomic<unsigned> references_ = 0;
};

// Shares a fence. An empty one stands for work that is done.
class FenceRef {
 public:
  constexpr FenceRef() = default;
  explicit FenceRef(Fence* fence) : fence_(fence) {
    if (fence_) ++fence_->references_;
  }
  FenceRef(const FenceRef& other) : FenceRef(other.fence_) {}
  FenceRef(FenceRef&& other) noexcept : fence_(std::exchange(other.fence_, nullptr)) {}
  FenceRef& operator=(FenceRef other) noexcept {
    std::swap(fence_, other.fence_);
    return *this;
  }
  ~FenceRef() {
    if (fence_ && --fence_->references_ == 0) fence_->destroy();
  }

  explicit operator bool() const { return fence_; }
  bool is_done() const { return !fence_ || fence_->is_done(); }
  bool has_failed() const { return fence_ && fence_->has_failed(); }
  bool is_over() const { return is_done() || has_failed(); }
  void* native() const { return fence_->native(); }

  [[nodiscard]] bool wait() const {
    const os::LongWait waiting;
    if (!shows_waits || is_done()) return wait_for_own_copy();
    *shows_waits = true;
    const bool succeeded = fence_->wait();
    *shows_waits = false;
    return succeeded;
  }

  // For a copy in a copy queue, which waits for nothing else.
  [[nodiscard]] bool wait_for_own_copy() const { return !fence_ || fence_->wait(); }

  // The flag of the array that this thread holds.
  static inline constinit thread_local std::atomic<bool>* shows_waits = nullptr;

 private:
  Fence* fence_ = nullptr;
};

using Fences = os::Vector<FenceRef>;

// A queue of gpuvm's own, used by one thread at a time, so that a copy waits for nothing but its data.
class CopyQueue {
 public:
  // Pinned memory that lives as long as the copy queue, or null. Called at most once.
  virtual char* allocate_staging(size_t bytes) = 0;
  virtual void destroy() = 0;

  char* staging = nullptr;

 protected:
  ~CopyQueue() = default;
};

// Where a buffer lies, to tell whether it has bytes in common with another.
struct Footprint {
  const void* allocation;  // null if the bytes are device addresses
  Range bytes;

  bool overlaps(const Footprint& other) const {
    return allocation == other.allocation && bytes.overlaps(other.bytes);
  }
};

// Device memory. Offsets count from the first byte of the host array that it stands for.
class Buffer {
 public:
  Buffer(Device& owner, void* native_handle, size_t bytes)
      : device(owner),
        handle(native_handle),
        size(bytes),
        footprint{nullptr, Range::of(native_handle, bytes)} {}

  // Both return when the bytes have landed. The second also fails if the source is out of the device's reach.
  [[nodiscard]] virtual bool transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) = 0;
  [[nodiscard]] virtual bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) = 0;
  // What a plain buffer asks of an image in the same context, to copy from it.
  [[nodiscard]] virtual bool copy_to(CopyQueue&, Buffer&, Range) { return false; }
  // A download that does without the context, which has failed.
  [[nodiscard]] virtual bool rescue(size_t /*offset*/, Range /*host*/) { return false; }
  virtual void destroy() = 0;

  // Where the host can copy its bytes with no command, which might wait behind a kernel. Null for most.
  virtual char* host_address() const { return nullptr; }

  // The first stretch of these offsets that it holds: it has no place for the gaps between an image's rows.
  virtual Range first_stretch(Range offsets) const { return offsets.clip({0, size}); }

  size_t bytes_in(Range offsets) const {
    size_t bytes = 0;
    for (Range held; !(held = first_stretch(offsets)).empty(); offsets.begin = held.end) bytes += held.size();
    return bytes;
  }

  // Whether it has a place for each byte that the other holds among these offsets.
  bool covers(const Buffer& other, Range offsets) const {
    offsets = offsets.clip({0, size});
    for (Range held; !(held = other.first_stretch(offsets)).empty(); offsets.begin = held.end)
      if (bytes_in(held) != held.size()) return false;
    return true;
  }

  // Passes on a download that went to other memory first. The host's bytes in gaps stay as they are.
  void deliver(size_t offset, const char* downloaded, Range host) const {
    for (Range rest{offset, offset + host.size()}, held; !(held = first_stretch(rest)).empty();
         rest.begin = held.end)
      memcpy(host.data() + (held.begin - offset), downloaded + (held.begin - offset), held.size());
  }

  Device& device;
  void* const handle;
  const size_t size;  // no copy may go beyond it, although an array's padding does
  Footprint footprint;
  bool is_image = false;
  bool may_be_on_host = false;

 protected:
  ~Buffer() = default;
};

// A position in the program's own queue, from Device::position. Later ones are larger; 0 is none.
using QueuePosition = uint64_t;

// Buffers in gpuvm's own pages that are destroyed, and that the driver is yet to let go of.
inline constinit std::atomic<unsigned> dying_buffers = 0;

enum class DeviceApi : uint8_t { opencl, cuda };

class Device {
 public:
  // Null on failure. A buffer's memory is really there, not merely promised.
  virtual CopyQueue* create_copy_queue() = 0;
  virtual Buffer* allocate(size_t bytes) = 0;

  // Asks the driver to pin these writable bytes in place, which it may only pretend to do. Null on failure.
  virtual void* pin(Range bytes) = 0;
  virtual void unpin(void* pin) = 0;

  // Names all that the program has put in its queue so far. Takes none of gpuvm's locks.
  virtual QueuePosition position() = 0;

  // Leaves the fence empty if the position is known to be done. False if the queue refuses.
  [[nodiscard]] virtual bool fence_at(QueuePosition position, FenceRef& fence) = 0;

  [[nodiscard]] bool wait_for(QueuePosition position) {
    FenceRef fence;
    return fence_at(position, fence) && fence.wait();
  }

  // Whether shadows can be filled, fetched and freed while the driver is inside a callback of the program's.
  virtual bool works_beside_callbacks() { return false; }

  // The memory that the program has not taken for itself, as far as gpuvm can tell.
  virtual size_t room() { return memory_bytes; }

  // A hash that is the same in every process that uses this hardware.
  virtual uint64_t card() { return 0; }

  DeviceApi driven_by = DeviceApi::opencl;
  bool shares_host_memory = false;
  bool knows_room = false;     // also what other processes have taken
  size_t granule = 1;          // a power of two, which the sizes given to `allocate` are multiples of
  bool frees_at_once = false;  // rather than when the work that uses a buffer is done
  size_t memory_bytes = 0;
  bool serves_links = false;  // so the program expects the cache to use most of the memory

  // What the copy queues and the cache of replicas keep for each device.
  os::Mutex making_room{os::Rank::eviction};
  os::Mutex mutex{os::Rank::device};
  os::Vector<CopyQueue*> idle_queues;
  std::atomic<unsigned> staging_queues = 0;
  os::Vector<Replica*> spare_replicas;  // the oldest first
  os::Vector<Array*> cached_arrays;     // those with a replica that gpuvm allocated here
  std::atomic<size_t> cached_bytes = 0;
  os::Membership ranks_on_card;
  size_t unused_spares = 0;                     // the fewest that there were since the last expiry
  std::atomic<unsigned> visitors = 0;           // see ShadowCaches and DeviceVisit
  std::atomic<unsigned> unplaced_replicas = 0;  // obtained for links, and neither adopted nor recycled yet
  std::atomic<unsigned> lent_replicas = 0;      // to direct copies, which give them back by themselves
  std::atomic<uint64_t> replicas_taken = 0, replicas_placed = 0;  // differ while one is in neither list
  std::atomic<int> pin_credit = 2;                                // failed pins use it up
  os::Vector<struct PinTrial*> idle_trials;                       // see memory/pinning.h

 protected:
  ~Device() = default;
};

// For work that outlasts the call that started it. The end of the device's context, and the exit, wait for it.
class DeviceVisit {
 public:
  explicit DeviceVisit(Device& device) : device_(&device) { ++device.visitors, ++all; }
  DeviceVisit(DeviceVisit&& other) noexcept : device_(std::exchange(other.device_, nullptr)) {}
  ~DeviceVisit() {
    if (device_) --device_->visitors, --all;
  }

  Device& operator*() const { return *device_; }
  Device* operator->() const { return device_; }

  static inline constinit std::atomic<unsigned> all = 0;

 private:
  Device* device_;
};

}  // namespace gpuvm

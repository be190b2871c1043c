#pragma once

#include "device/device.h"
#include "memory/ranges_in_use.h"
#include "memory/runs.h"
#include "os/range_set.h"

namespace gpuvm {

// A device's copy of an array, and the device work that still uses it. Guarded by the array's lock.
struct Replica {
  // Work that reads or writes some offsets of the buffer.
  struct Pending {
    Range offsets;
    Access access;
    FenceRef fence;
    const Device* in_queue_of = nullptr;  // if it is known to be in the queue given to gpuvm_init
    bool is_inherited = false;
  };

  // The open uses of exactly these bytes, which are not all of the array.
  struct Part {
    Range bytes;
    unsigned open_uses = 0;
    bool writing = false;
  };

  // An open use that named its queue. It is counted among the others too.
  struct QueuedUse {
    const void* queue;
    Range bytes;
    Access access;
  };

  Replica(Buffer& storage, bool owned_by_gpuvm) : buffer(storage), owned(owned_by_gpuvm) {}
  ~Replica();

  Device& device() const { return buffer.device; }
  bool in_use() const { return open_uses || !parts.empty(); }

  // One buffer may be linked on several devices of a context.
  bool shares_buffer(const Replica& other) const { return buffer.handle == other.buffer.handle; }
  bool is_alias_of(const Replica& other) const { return this != &other && shares_buffer(other); }

  // Records work that itself waits for all that it conflicts with.
  void note(Range offsets, Access access, FenceRef fence);

  // Visits the work that such an access must come after.
  template <class Visit>
  void for_each_conflict(Range offsets, Access access, Visit visit) const {
    for (const Pending& work : pending)
      if (work.offsets.overlaps(offsets) && (access == Access::write || work.access == Access::write))
        visit(work);
  }

  // Waits until the host may start such an access. False if earlier work failed.
  [[nodiscard]] bool await(Range offsets, Access access);

  Buffer& buffer;
  const bool owned;
  Copies bit = 0;
  os::Vector<Pending> pending;

  // Linked arrays only.
  unsigned number = 0;     // of the device, as the program knows it
  unsigned open_uses = 0;  // of the whole array
  os::Vector<Part> parts;
  os::Vector<QueuedUse> queued_uses;
  os::Vector<FenceRef> copies;  // gpuvm's own that may be unfinished
  os::RangeSet missed_results;  // of an array that is never uploaded: the bytes last written elsewhere
  QueuePosition linked_at = 0;  // the program's commands before it may use the buffer too
  uint64_t inherited = 0;       // how much of all orphans work it has considered
  QueuePosition last_write = 0;
  QueuePosition last_use = 0;
  os::Vector<char> edges;  // the bytes outside whole pages, as last exchanged; empty if unknown
};

}  // namespace gpuvm

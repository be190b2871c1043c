#pragma once

#include "device/device.h"
#include "memory/runs.h"

namespace gpuvm {

// A device's copy of an array, and the device work that still uses it. Guarded by the array's lock.
struct Replica {
  // Work that reads or writes some offsets of the buffer.
  struct Pending {
    Range offsets;
    Access access;
    FenceRef fence;
    const Device* in_queue_of = nullptr;  // if it is known to be in the queue given to gpuvm_init
    bool is_adopted = false;
    const void* queue = nullptr;  // if it is known, and in order

    bool conflicts_with(Range other, Access other_access) const {
      return offsets.overlaps(other) && (access == Access::write || other_access == Access::write);
    }
    bool is_over() const { return fence.is_over(); }
  };

  Replica(Buffer& storage, bool owned_by_gpuvm) : buffer(storage), owned(owned_by_gpuvm) {}
  virtual void destroy() = 0;

  Device& device() const { return buffer.device; }
  virtual bool in_use() const { return false; }  // and so cannot be evicted

  // One buffer may be linked on several devices of a context.
  bool shares_buffer(const Replica& other) const { return buffer.handle == other.buffer.handle; }
  bool is_alias_of(const Replica& other) const { return this != &other && shares_buffer(other); }

  // Records work that itself waits for all that it conflicts with.
  void note(Range offsets, Access access, FenceRef fence, const void* in_order_queue = nullptr);

  // These never wait.
  bool is_idle() const { return std::ranges::all_of(pending, &Pending::is_over); }
  void forget_finished();
  void forget_failed(Range offsets);

  // Visits the work that such an access must come after.
  template <class Visit>
  void for_each_conflict(Range offsets, Access access, Visit visit) const {
    for (const Pending& work : pending)
      if (work.conflicts_with(offsets, access)) visit(work);
  }

  // Waits until the host may start such an access. False if earlier work failed.
  [[nodiscard]] bool await(Range offsets, Access access);

  Buffer& buffer;
  const bool owned;
  Copies bit = 0;
  os::Vector<Pending> pending;
  QueuePosition last_write = 0, last_use = 0;  // more such work, in the device's own queue

 protected:
  ~Replica();

 private:
  size_t prune_at_ = 0;
};

}  // namespace gpuvm

// The program's hook, which patches each copy of an array before any thread can see it. The array is downloaded
// whole into other memory, the hook runs there, and the pages and edges are filled from that. What it changed
// is remembered, so that uploads can undo it. Guarded by the array's lock.
#pragma once

#include "device/device.h"
#include "os/scratch.h"

namespace gpuvm {

class PostCopy {
 public:
  using Hook = void (*)(void* copy, const void* home, size_t bytes, void* context);

  void set(Hook hook, void* context) { hook_ = hook, context_ = context; }
  explicit operator bool() const { return hook_; }

  // Gives a part of the patched copy, which it first makes if need be. Only while a FetchBatch lives.
  [[nodiscard]] bool download(Array& array, Replica& source, size_t offset, Range into);

  bool has_patches() const { return !patches_.empty(); }

  // Copies some of the array's words, with the device's bytes where the host still has the hook's.
  void copy_unpatched(Range words, Range into) const;

  // For whatever would wait for a lock that this thread may hold on a hook's behalf.
  static void forbid_in_hook() {
    if (in_hook_) os::die("a post-copy hook must not call gpuvm or touch a linked array, only its copy");
  }

 private:
  friend class FetchBatch;

  // One aligned word, or as much of it as is the array's.
  struct Patch {
    Address at;
    uint64_t before, after;
  };

  bool land(Array& array, Replica& source);

  static inline constinit thread_local bool in_hook_ = false;
  Hook hook_ = nullptr;
  void* context_ = nullptr;
  os::Vector<Patch> patches_;  // by address
  os::Scratch landed_;
  unsigned open_batches_ = 0;
};

// All downloads while it lives are from one copy. If there were any, its end brings the rest of that to the
// host. Nests, and does nothing for an array with no hook.
class FetchBatch {
 public:
  explicit FetchBatch(Array& array);
  FetchBatch(const FetchBatch&) = delete;
  ~FetchBatch();

 private:
  Array& array_;
};

}  // namespace gpuvm

// The program's hook, which patches each copy of an array before any thread can see it. The array is downloaded
// whole into other memory, the hook runs there, and the pages and edges are filled from that. What it changed
// is remembered, so that uploads can undo it. Guarded by the array's lock.
#pragma once

#include "memory/array.h"
#include "os/scratch.h"

namespace gpuvm::linked {

class PostCopy {
 public:
  using Hook = void (*)(void* copy, const void* home, size_t bytes, void* context);

  void set(Hook hook, void* context, size_t bytes) { hook_ = hook, context_ = context, bytes_ = bytes; }
  explicit operator bool() const { return hook_; }

  // Gives a part of the patched copy, which it first makes if need be. Only while a FetchBatch lives.
  [[nodiscard]] bool download(Array& array, Replica& source, size_t offset, Range into);

  bool has_patches() const { return !patches_.empty(); }

  // Copies some of the array's words, with the device's bytes where the host still has the hook's.
  void copy_unpatched(Range words, Range into) const;

  // All downloads in a FetchBatch are from one copy. If there were any, its end syncs the rest of that to the
  // host.
  void begin_batch() { ++open_batches_; }
  void end_batch(Array& array);

 private:
  // One aligned word, or as much of it as is the array's.
  struct Patch {
    Address at;
    uint64_t before, after;
  };

  bool land(Array& array, Replica& source);

  Hook hook_ = nullptr;
  void* context_ = nullptr;
  size_t bytes_ = 0;           // that the hook is told of
  os::Vector<Patch> patches_;  // by address
  os::Scratch landed_;
  unsigned open_batches_ = 0;
};

}  // namespace gpuvm::linked

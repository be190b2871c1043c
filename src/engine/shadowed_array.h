// An array that the engine keeps shadows of.
#pragma once

#include "engine/policy.h"

namespace gpuvm::engine {

struct Shadow final : Replica {
  explicit Shadow(Buffer& storage) : Replica(storage, true) {}
  void destroy() override { os::destroy(this); }
  static Replica* make(Buffer& storage) { return os::create<Shadow>(storage); }
};

// One of the program's own buffers, known to hold the array's bytes wherever a run has clean_copy.
struct CleanBuffer {
  const void* buffer = nullptr;
  Address origin = 0;  // the host address that matches the buffer's first byte
  BufferVersion version{};
  FenceRef ready;
  const void* queue = nullptr;  // of that fence, if it is in order
  Address cut_at = 0;           // where a copy ended that took its last page for whole
};

// A download that did not block leaves its edges in the shadow too, so that an upload need not wait for them.
struct WholeDownload {
  Range bytes;
  const Replica* shadow = nullptr;
};

class ShadowedArray final : public Array {
 public:
  static constexpr bool is_linked = false;
  ShadowedArray() : Array(is_linked) {}

  CleanBuffer clean;
  WholeDownload last_download;
  AdaptivePolicy policy;

 private:
  bool upload(Replica& shadow, size_t offset, Range host, Pinned pinned) override;
  bool download(Replica& shadow, size_t offset, Range into, Pinned pinned) override;
  Fences unfinished_writers(Range part) const override;

  void on_unlock() override;
  void on_detach(Replica&) override { clean = {}, last_download = {}; }
  void on_remove() override { std::exchange(policy, {}).end(costs); }
};

}  // namespace gpuvm::engine

// The arrays that the engine keeps shadows of, and which memory may become one.
#pragma once

#include "engine/policy.h"

namespace gpuvm::engine {

// One of the program's own buffers, known to hold the array's bytes wherever a run has clean_copy.
struct CleanBuffer {
  const void* buffer = nullptr;
  Address origin = 0;  // the host address that matches the buffer's first byte
  BufferVersion version{};
  FenceRef ready;
};

class ShadowedArray final : public Array {
 public:
  static constexpr bool is_linked = false;
  ShadowedArray() : Array(is_linked) {}

  CleanBuffer clean;
  AdaptivePolicy policy;

 private:
  void on_unlock() override;
  void on_detach(Replica&) override { clean = {}; }
  void on_remove() override { std::exchange(policy, {}).end(costs); }
};

// Makes sure that one array holds all of the bytes, if they may be tracked. It can be gone again at any time.
bool track(Range bytes);

// While the program shares memory with a driver, which may then use it at any moment, it is not tracked.
// Sharing releases it first. Each end matches one beginning.
void begin_sharing(Range bytes);
void end_sharing(Range bytes);

}  // namespace gpuvm::engine

// What the cases of the direct treatment share.
#pragma once

#include "pool/gpu.h"

namespace pool {

constexpr size_t staged_bytes = 8 * MiB;  // the least that gpuvm stages

// It has deferred one small download, as the mode auto_gpu demands.
Gpu direct_gpu(size_t bytes = staged_bytes, cl_command_queue_properties properties = 0);

// Never deferred, and never pinned.
Words shared_words(size_t bytes);

// A block that `auto` has stopped deferring, so that its copies go by the pin.
Words direct_block(const Gpu& gpu);

// Counts the mock's commands. The driver's own way takes one for a copy, and staging one for each piece.
class Commands {
 public:
  Commands();
  size_t since() const;
  void require_staged(size_t bytes) const;

 private:
  size_t before_;
  Counters counted_ = Counters::now();
};

}  // namespace pool

// A transfer as copies between the program's memory object and the array's shadow, plus the edges.
#pragma once

#include "memory/array.h"
#include "preload/opencl/command_stream.h"

namespace gpuvm::preload {

// Made and used under the array's lock. If a step returns false or the chain is refused, nothing is lost, and
// the real call may still be made once the chain is over.
struct Shadowing {
  const Transfer& transfer;
  Chain& chain;
  Array& array;
  Replica& shadow;
  Range pages;       // of the host's, inside the transfer, that go through the shadow; the rest are edges
  Range to_protect;  // those pages, or none

  std::array<Range, 2> edges() const { return transfer.host.span().around(pages); }

  void wait_for_shadow(Range bytes, Access access) const {
    shadow.for_each_conflict(array.offsets(bytes), access,
                             [&](const Replica::Pending& work) { chain.wait_also_for(work.fence); });
  }

  void note_device_copy(size_t bytes) const {
    count(Counter::device_copied, bytes);
    if (shadow.device().shares_host_memory) array.habit.spend(bytes);
  }
};

// Linear transfers, whose edges go straight between the host and the program's buffer.
[[nodiscard]] bool upload_linear(const Shadowing& step);
[[nodiscard]] bool download_linear_pages(const Shadowing& step);
void download_linear_edges(const Transfer& transfer, Chain& chain, Range pages);  // needs no lock

// Transfers that are copied whole, so that their edges go through the shadow too: rectangles, images, and
// linear ones in a queue that other threads are using.
[[nodiscard]] bool upload_shaped(const Shadowing& step);
[[nodiscard]] bool download_shaped(const Shadowing& step);

}  // namespace gpuvm::preload

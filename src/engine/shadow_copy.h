// A copy as commands between the program's buffer and the array's shadow, plus the edges.
#pragma once

#include "engine/shadowed_array.h"

namespace gpuvm::engine {

// Made and used under the array's lock. If a function returns false or the stream is refused, nothing is lost,
// and the real call may still be made once the stream's commands are over.
struct ShadowCopy {
  // For a linear copy, whose edges go straight between the host and the program's buffer.
  [[nodiscard]] bool upload_split() const;
  [[nodiscard]] bool download_split() const;  // but for the edges, which need no lock

  // With one command on the program's buffer, so that the edges go through the shadow too: for rectangles,
  // images, and linear copies in a queue that other threads are using.
  [[nodiscard]] bool upload_whole() const;
  [[nodiscard]] bool download_whole() const;

  // Whether the shadow's earlier work would hold up a call that the driver would not.
  bool would_wait(bool split) const;

  std::array<Range, 2> edges() const { return copy.host.span().around(pages); }

  const Copy& copy;
  CommandStream& stream;
  ShadowedArray& array;
  Replica& shadow;
  Range
      pages;  // that are deferred; the rest of the copy is its edges. In a block, the last may reach beyond it.
  Pinned pinned;  // for edges that go through the shadow
  // A download also leaves its edges in the shadow, and an upload takes them from there.
  bool edges_in_shadow;
};

// Moves the edges around these pages straight between the host and the program's buffer.
void copy_edges(const Copy& copy, CommandStream& stream, Range pages, bool blocking);

}  // namespace gpuvm::engine

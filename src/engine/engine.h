// The engine decides what becomes of one copy between host and device, and sees it through.
#pragma once

#include "engine/copy.h"

namespace gpuvm::engine {

// Defers the copy, if that is safe and the policy wants it, or makes it directly, if that is faster. Else
// nothing has changed, and the caller hands the call to the driver. For a copy that bypass_by_size lets pass.
Outcome substitute(const Copy& copy, CommandStream& stream);

// For a copy of memory that the program has pinned. Libraries fill that from arrays of the same size, which
// gain from the pool.
void note_pinned_copy(const Copy& copy, const Device& device);

// A driver may read a small upload's bytes as it is enqueued, where it would read a large one's in its turn. So
// the edges of an earlier download have to be on the host before the driver gets an upload.
void wait_for_downloaded_edges(Range bytes);

// Once the program's call has succeeded, either way.
void count_copy(Direction direction, size_t payload, const Outcome& outcome);

}  // namespace gpuvm::engine

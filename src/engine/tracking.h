// Which memory may become an array that the engine keeps shadows of.
#pragma once

#include "os/range.h"
#include "stats/counter_ids.h"

namespace gpuvm::engine {

// Makes sure that one array holds all of the bytes, if they may be tracked. It can be gone again at any time.
bool track(Range bytes);
Bypass why_not_tracked(Range bytes);

// Whether gpuvm may copy the bytes itself, tracked or not.
bool may_copy(Range bytes);

// While the program shares memory with a driver, which may then use it at any moment, it is not tracked.
// Sharing releases it first. Each end matches one beginning.
void begin_sharing(Range bytes);
void end_sharing(Range bytes);

}  // namespace gpuvm::engine

// What a use that names its queue does beyond linked/uses.h. Each function needs the array's lock.
#pragma once

#include "device/queue.h"
#include "linked/uses.h"

namespace gpuvm::linked {

// Whether a use that is open in another queue would race with this one. Its kernel has no event to wait for
// yet.
bool races(const LinkedReplica& replica, const Queue& queue, Use use);

// After make_current: makes the queue wait for all that the use must follow. False if that failed.
[[nodiscard]] bool begin_in(Queue& queue, LinkedArray& array, LinkedReplica& replica, Use use);

// Whether a use of exactly these bytes is open in that queue, or with null in none.
bool is_open_in(const Queue* queue, const LinkedArray& array, const LinkedReplica& replica, Range bytes);

// Before end_use: records the completion of the use's kernels. False, with nothing changed, if that failed.
[[nodiscard]] bool end_in(Queue& queue, LinkedArray& array, LinkedReplica& replica, Range bytes);

}  // namespace gpuvm::linked

// Copies to and between an array's replicas, in their place among the work that uses them. They change
// no page's state. Each needs the array's lock, and returns false if the device failed.
#pragma once

#include "linked/linked_array.h"

namespace gpuvm::linked {

// Has read the host's memory when it returns. It waits for earlier work on those offsets, unless the array is
// OrderedBy a queue: then the bytes are set aside, and the copy is one more piece of the replica's work.
[[nodiscard]] bool upload_in_order(LinkedArray& array, LinkedReplica& replica, size_t offset, Range host,
                                   Pinned pinned);

// Makes the copy a piece of the work of both replicas. False, with nothing done, also if the array is not
// OrderedBy a queue, or if the bytes can go through the host at once.
[[nodiscard]] bool copy_in_order(LinkedArray& array, LinkedReplica& source, LinkedReplica& target,
                                 Range offsets);

}  // namespace gpuvm::linked

// The bytes of a linked array that share a page with other data. They cannot be protected, so they are copied
// eagerly. Each function needs the array's lock.
#pragma once

#include "linked/linked_array.h"

namespace gpuvm::linked {

inline bool has_edges(const LinkedArray& array) { return array.pages().size() != array.bytes.size(); }

// Sends only what the host changed since the last exchange, so that a running kernel keeps its results.
[[nodiscard]] bool upload_edges(LinkedArray& array, LinkedReplica& replica);

// As upload_edges, with no copy.
void assume_edges_sent(LinkedArray& array, LinkedReplica& replica);

// Has an edge sent again if the replica lacks the page beside it, among these bytes. A write that leaves an
// edge as it was cannot be seen, and yet must undo what a kernel wrote.
void forget_edges_beside_changes(LinkedArray& array, LinkedReplica& replica, Range bytes);

// Brings those among these bytes to the host, which waits for the kernels that wrote the replica.
[[nodiscard]] bool download_edges(LinkedArray& array, LinkedReplica& replica, Range bytes);

}  // namespace gpuvm::linked

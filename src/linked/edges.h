// The bytes of a linked array that share a page with other data. They cannot be protected, so they are copied
// eagerly. Each function needs the array's lock.
#pragma once

#include "memory/array.h"

namespace gpuvm {

inline bool has_edges(const Array& array) { return array.pages().size() != array.bytes.size(); }

// Sends only what the host changed since the last exchange, so that a running kernel keeps its results.
[[nodiscard]] bool upload_edges(Array& array, Replica& replica);

// As upload_edges, with no copy.
void assume_edges_sent(Array& array, Replica& replica);

// Has an edge sent again if the replica lacks the page beside it, among these bytes. A write that leaves an
// edge as it was cannot be seen, and yet must undo what a kernel wrote.
void forget_edges_beside_changes(Array& array, Replica& replica, Range bytes);

// Brings those among these bytes to the host, which waits for the kernels that wrote the replica.
[[nodiscard]] bool download_edges(Array& array, Replica& replica, Range bytes);

}  // namespace gpuvm

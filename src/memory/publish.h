// Filling pages that have no access, so that no thread can see them before their bytes are right.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// Fills the first of these pages from the replica and gives them the protection. Returns the pages that it did:
// none only if Linux has no mapping to spare. Aborts if the bytes are lost.
Range publish(Array& array, Replica& source, Range pages, os::Protection protection);

// Copies from the replica into host memory that is writable or pinned. Aborts if the bytes are lost.
void fetch(Array& array, Replica& source, Range bytes, Range into);

}  // namespace gpuvm

// Filling pages that have no access, so that no thread can see them before their bytes are right.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// How much bytes on a device are wanted on the host.
enum class Demand : uint8_t {
  idle,    // not at the price of a second try, of stopping threads, or of waiting for a kernel
  wanted,  // but nobody may ever read them
  needed,  // the process aborts if they are lost
};

// Fills the first of these pages from the replica and gives them the protection. Returns the pages that it did:
// if they are needed, none only if Linux has no mapping to spare.
Range publish(Array& array, Replica& source, Range pages, os::Protection protection, Demand demand);

// Copies from the replica into bytes that are writable. Aborts if they are lost.
void fetch(Array& array, Replica& source, Range bytes);

}  // namespace gpuvm

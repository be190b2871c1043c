#pragma once

#include <link.h>

#include <atomic>

#include "os/range.h"

namespace gpuvm {

// Destructors run inside dlclose, and could start tracking data that is about to go.
inline constinit std::atomic<unsigned> libraries_closing = 0;

// Null stands for all libraries. Releases outside the loader's lock, which a driver may need for the fetch.
void release_library_data(const link_map* only);

// The writable segment of a loaded object that holds all these bytes, or an empty range.
Range static_data_around(Range bytes);

}  // namespace gpuvm

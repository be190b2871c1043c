#pragma once

#include "cli/preload.h"

namespace gpuvm::cli {

// After a run: sentences on what kept gpuvm from removing copies. Without them, equal byte counts would seem
// to say that the program wastes none.
Words caveats_of(const Preload& preload);

}  // namespace gpuvm::cli

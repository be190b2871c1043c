// The SIGSEGV path: the faulting thread posts a request and sleeps, and a worker opens the pages.
#pragma once

#include "os/access.h"
#include "os/range.h"
#include "stats/last_sites.h"

namespace gpuvm {

// Puts gpuvm's handler first in line.
void catch_faults();

// Whether an access may be part of a scan, or needs no more than its own blocks.
enum class Reach : uint8_t { ahead, exact };

// Has a worker allow the access to these bytes in the lowest array that overlaps them, and sleeps until then,
// or until a handler of the program's is to run. Async-signal-safe.
void open_by_worker(LastSites& sites, Range bytes, Access access, Reach reach = Reach::ahead);

}  // namespace gpuvm

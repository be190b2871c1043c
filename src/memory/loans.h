// Bytes of linked arrays that the program has lent to the driver, for a transfer of its own that did not block.
// Until that is over they must keep their access, and their values.
#pragma once

#include "device/device.h"
#include "memory/ranges_in_use.h"

namespace gpuvm {

// The caller's claim on the bytes lasts until this returns.
void lend(Range bytes, Access access, FenceRef until);

// Waits for the transfers that need at least this access to some of these bytes.
void await_loans(Range bytes, Access at_least);

}  // namespace gpuvm

// The memory of gpuvm_alloc, whose last page belongs to the array however little of it was asked for.
#pragma once

#include "os/range.h"

namespace gpuvm::linked {

// Neither takes a lock.
bool is_allocated(Range bytes);

// The bytes, and the rest of their last page if they end where an allocation does.
Range with_padding(Range bytes);

}  // namespace gpuvm::linked

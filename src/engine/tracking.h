// Whether a transfer can go through a shadow at all.
#pragma once

#include "hooks/opencl/transfer.h"
#include "memory/registry.h"

namespace gpuvm::preload {

// Why a transfer of this size is not even looked at, if it is not.
std::optional<Bypass> bypass_by_size(size_t payload);

// The context of a transfer that the driver would accept; null if it may not, and must give its own answer.
// Copies on the device do not make all the checks that transfers do.
cl_context context_if_regular(const Transfer& transfer);

// Why the `auto` policy leaves the transfer alone without looking at its array, if it does.
std::optional<Bypass> bypass_by_policy(const Transfer& transfer, const Device& device);

// Makes sure that one array holds all of the bytes, if they may be tracked. It can be gone again at any time.
bool track(Range bytes);

}  // namespace gpuvm::preload

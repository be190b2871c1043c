#pragma once

#include <atomic>

#include "guard/uring/abi.h"

namespace gpuvm::guard::uring {

// Keeps all memory that the entry names, or steps down.
void keep_named_by(const Entry& entry);

// Whether an operation of this kind can use memory of the program's while it waits.
bool waits_with_memory(unsigned operation);

// Set once Linux may have been provided with buffers that no guard saw.
inline constinit std::atomic<bool> has_unseen_buffers = false;

// For memory that cannot be known. The advice may be null.
void give_up(const char* cause, const char* advice = nullptr);

}  // namespace gpuvm::guard::uring

// Every failure of a public function goes through here, so that the caller can ask for its cause.
#pragma once

#include <atomic>

// The functions of gpuvm.h are the library's exports.
#pragma GCC visibility push(default)
#include "gpuvm.h"
#pragma GCC visibility pop

#include <span>

namespace gpuvm::linked {

inline constinit std::atomic<bool> print_errors = false;

// Returns the code. The cause must live for ever, as a literal does: a thread keeps only a pointer to it.
int fail(int code, const char* cause);

// As fail, for a function that never prints.
void fail_silently(const char* cause);

}  // namespace gpuvm::linked

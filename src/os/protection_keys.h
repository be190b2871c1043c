#pragma once

#include <ucontext.h>

namespace gpuvm::os {

// Linux starts a handler with every protection key closed. This gives it the rights of the interrupted code.
void restore_key_rights(const ucontext_t& context);

}  // namespace gpuvm::os

// Building OpenCL programs without paying for the compiler in every test's process.
#pragma once

#include "support/device.h"

namespace support {

// For all devices of the context. On PoCL the first caller leaves the binary in POCL_CACHE_DIR for the rest:
// PoCL's own cache still preprocesses the source, which takes longer than most cases do.
cl_program build_program(cl_context context, const char* source);

}  // namespace support

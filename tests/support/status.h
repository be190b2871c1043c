// What the kernel says of this process and its threads.
#pragma once

#include <sys/types.h>

#include <cstddef>

#include "support/unguarded.h"

namespace support {

// A figure such as "VmRSS:", in bytes.
size_t status_bytes(const char* label, const char* file = "/proc/self/status");

size_t mapping_count();

// The test's timeout ends a wait that is in vain. The kernel forgets a thread a little after it can be joined.
void await_sleep(pid_t thread);
void await_end(pid_t thread);

}  // namespace support

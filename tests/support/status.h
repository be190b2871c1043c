// What the kernel says of this process and its threads.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace support {

// A figure such as "VmRSS:", in bytes.
size_t status_bytes(const char* label, const char* file = "/proc/self/status");

// Returns the result, or minus the error number. gpuvm would answer some calls by giving its arrays back.
long unguarded_call(long number, long first, long second, const void* third = nullptr);

size_t mapping_count();

// The test's timeout ends a wait that is in vain. The kernel forgets a thread a little after it can be joined.
void await_sleep(pid_t thread);
void await_end(pid_t thread);

}  // namespace support

// Pinned memory, as NVIDIA's driver has it: a transfer that names the address at which pages were pinned
// reaches those pages, unless it is so small that the processor makes it.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

namespace mock_gpu {

// Puts pinning in front of the table's entries for creating, releasing, reading and writing a buffer.
void cover_pins(cl_icd_dispatch& table);

// NVIDIA's driver refuses a rectangle that starts in pinned memory and ends outside it.
bool leaves_its_pin(const char* first, const char* end);

}  // namespace mock_gpu

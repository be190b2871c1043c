// How the mock presents itself to the loader, where that differs from PoCL.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

namespace mock_gpu {

// PoCL's table is writable by now.
void set_up_platforms(cl_platform_id pocl);

// Null for those that are left to PoCL.
void* find_platform_function(const char* name);

}  // namespace mock_gpu

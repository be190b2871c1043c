// Host memory under a CL_MEM_USE_HOST_PTR object. The driver may use it at any moment while the object lives.
#pragma once

#include "device/opencl/driver.h"
#include "os/range.h"

namespace gpuvm::hooks::host_ptr {

// After engine::begin_sharing, with the object, or null if the driver refused.
void share_while(cl_mem memory, Range bytes);

bool contains(cl_mem memory);

// Boost.Compute releases its objects while they are mapped, and PoCL then never destroys them. The driver may
// not use bytes that are mapped for writing, so such an object does not count until it is mapped or unmapped
// again. These three may be told of any object.
void before_map_or_unmap(cl_mem memory);
void after_blocking_write_map(cl_mem memory, Range bytes);
void before_release(cl_mem memory);

}  // namespace gpuvm::hooks::host_ptr

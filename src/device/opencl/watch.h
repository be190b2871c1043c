// Watching the commands of a program that links gpuvm: markers go in before them, and host memory that they
// name is settled first, so that the driver never meets a protected page.
#pragma once

#include "device/opencl/timeline.h"

namespace gpuvm::opencl {

// Needs the setup lock. Where the driver cannot be watched, a wait for a position may include later commands.
void watch(Timeline& timeline, cl_platform_id platform);

// For gpuvm's own commands in a queue of the program's, which the watch does not see.
void seal_timelines_of(cl_command_queue queue);

}  // namespace gpuvm::opencl

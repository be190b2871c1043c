// Kernels that reach the host's memory themselves. One that follows pointers could meet any array, so gpuvm
// steps down. One that shares a buffer with the host could be waiting for the program, unseen.
#pragma once

#include <atomic>

#include "device/opencl/driver.h"

namespace gpuvm::hooks::reach {

// From then on, only a call that waits for its queue anyway is substituted.
inline constinit std::atomic<bool> kernels_may_wait_for_host = false;

void note_context(cl_context context);
void note_svm_allocation(cl_svm_mem_flags flags);
void note_mapping(cl_mem memory);
void note_unmapping(cl_mem memory);
void note_launch();

void cover_kernel_arguments(opencl::Api& table);

}  // namespace gpuvm::hooks::reach

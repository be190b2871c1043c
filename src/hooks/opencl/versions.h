// Proof that a buffer of the program's has not changed. Commands are noted after they are enqueued, and
// versions are read before.
#pragma once

#include "device/opencl/driver.h"
#include "engine/copy.h"

namespace gpuvm::hooks::versions {

// Nothing for a buffer whose bytes the host can change with no command.
std::optional<engine::BufferVersion> of(cl_mem buffer);

// Also for a new object, which may have the handle of an old one.
void note_write(cl_mem memory);

// While an object is mapped, or belongs to another API too, it changes with no command.
void begin_sharing(cl_mem memory);
void end_sharing(cl_mem memory);

// A kernel may write any buffer: drivers enforce neither CL_MEM_READ_ONLY nor `const`.
void note_kernel();
void note_anything();

// After a command that gpuvm does not know, which may change any buffer at any later time.
void distrust_all();

// Before a sub-buffer, or an image made from another object, is created.
void note_relatives();

}  // namespace gpuvm::hooks::versions

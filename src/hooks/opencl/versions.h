// Proof that a buffer of the program's has not changed: a stamp that differs after any command that could have
// changed it. Commands are noted after they are enqueued, and stamps are read before.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "device/opencl/driver.h"

namespace gpuvm::preload::stamps {

// Counts of writes and of kernels, and the buffer that a sub-buffer lies in: its handle may be reused in
// another.
using Stamp = std::array<uint64_t, 3>;

// Nothing for a buffer whose bytes the host can change with no command.
std::optional<Stamp> of(cl_mem buffer);

// Also for a new object, which may have the handle of an old one.
void note_write(cl_mem memory);

void note_kernel();
void note_anything();

// Before a sub-buffer, or an image made from another object, is created.
void note_relatives();

// What a stamp becomes by one note_write, if nothing else happens.
constexpr Stamp after_write(Stamp stamp) { return {stamp[0] + 1, stamp[1], stamp[2]}; }

}  // namespace gpuvm::preload::stamps

// The process's io_uring rings. All of this is async-signal-safe and keeps errno.
#pragma once

#include "guard/uring/abi.h"

namespace gpuvm::guard {

// Catches up with what the program did with io_uring while no guard could see it: excludes the registered
// buffers, or steps down. Call it once the guards see every system call, before a page is protected, and with
// no lock held.
void find_rings();

namespace uring {

// After a successful io_uring_setup.
void note_ring(int descriptor, const Parameters& parameters);

// This thread names the ring by that index from now on.
void note_index(unsigned index, int descriptor);

// What it registers are the driver's own pins.
void note_drivers_ring(int descriptor);

// Before a ring's layout changes.
void forget_rings();

// Before an io_uring_enter: keeps the memory that it will submit, or steps down.
void keep_submissions(int ring, bool is_index, uint32_t count);

void give_up_for_polling();

}  // namespace uring
}  // namespace gpuvm::guard

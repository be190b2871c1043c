// Deferral is brief: results that lie on a device are written back, and shadows that nobody uses are freed. So
// a debugger, a lost device and the device's other users meet an almost ordinary process.
#pragma once

namespace gpuvm {

// Called a few times a second. Has a worker do what is due, unless one is still at it.
void start_sweep();

// Likewise, and for all of them.
void start_freeing_spare_blocks();

// None starts after the first; the second waits for one that is under way.
void end_sweeps();
void await_sweep();

}  // namespace gpuvm

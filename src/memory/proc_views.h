// The files in /proc that show this process's bytes or their protection: mem, maps and their kin. They are read
// with no fault, so nothing is tracked while the program has one open.
#pragma once

namespace gpuvm {

// For each file that the program opens. Async-signal-safe.
void note_opened(int descriptor);

// Closing needs no guard: while a view may be open, this looks through the descriptors.
bool is_view_open();

}  // namespace gpuvm

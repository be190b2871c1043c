// This thread's Python frames, read in place. They hold still while the thread is in native code, so this needs
// no GIL, takes no lock and is async-signal-safe.
#pragma once

#include <span>

#include "os/objects.h"
#include "stats/recording.h"

namespace gpuvm::python {

// Before the others, for each loaded object. Passes over all but a CPython whose layout is known.
void adopt_if_interpreter(const os::Object& object);

bool is_in_interpreter(Address code);

// Differs between stacks, and costs far less than reading one. 0 if there is no frame.
uint64_t fingerprint();

void read_stack(std::span<Recording::ScriptFrame> frames);

}  // namespace gpuvm::python

// Python's frames, read in place. A thread's own hold still while it is in native code, so this needs no GIL,
// takes no lock and is async-signal-safe.
#pragma once

#include <span>

#include "os/objects.h"
#include "stats/recording.h"

namespace gpuvm::python {

// Before the others, for each loaded object. Passes over all but a CPython whose layout is known.
void adopt_if_interpreter(const os::Object& object);

bool is_in_interpreter(Address code);

// The main thread's change as they are read, so that may fault, or give nonsense.
enum class Frames : bool { own, main_threads };

// Whether this is a library's thread, of which only the main thread's frames can tell why it works.
bool is_thread_without_frames();

// Differs between stacks, and costs far less than reading one. 0 if there is no frame.
uint64_t fingerprint(Frames whose);

void read_stack(Frames whose, std::span<Recording::ScriptFrame> frames);

}  // namespace gpuvm::python

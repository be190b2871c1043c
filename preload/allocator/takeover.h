// jemalloc, tcmalloc, mimalloc and TBB's proxy release blocks under many names besides free. Exporting guards
// for those would make weak references and dlsym find them in every process. So where such an allocator is
// loaded, gpuvm points the allocator's own exports at guards, whichever of the two comes first.
#pragma once

namespace gpuvm::preload {

// Acts once. Call it before the first constructor, which may keep the address of a function or start a thread.
void take_over_allocator();

// Null, or why the blocks of such an allocator must not be tracked: a reason for step_down.
const char* takeover_problem();

}  // namespace gpuvm::preload

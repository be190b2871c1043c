#pragma once

namespace gpuvm::guard {

// Null if the process's malloc, free, operator new and operator delete reach the guards, else a reason for
// step_down. Calls them, and the loader.
const char* allocator_problem();

// Whether the process's calls reach this library's guards: not when it was loaded after libc, or after another
// copy of gpuvm.
bool is_live();

// madvise() with this advice, which no kernel knows, asks the first copy of gpuvm that sees it to store its
// identity at the address.
inline constexpr int identify_advice = 0x67'70'75'76;
void identify(const void** answer);

// Called by this thread's next guarded free of a large block, inside whatever stands in front of the guard.
using Probe = void (*)();
inline constinit thread_local Probe while_freeing = nullptr;

}  // namespace gpuvm::guard

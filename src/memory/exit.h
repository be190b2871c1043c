#pragma once

#include <atomic>

namespace gpuvm {

inline constinit std::atomic<bool> has_synced_for_exit = false;

// Syncs finished results to the host while the drivers still work, for the exit handlers that come later. It
// waits for no kernel that the program would not have waited for, and a result that is unfinished or lost stays
// protected: most likely nobody will read it. Protection is barred already.
void sync_for_exit();

}  // namespace gpuvm

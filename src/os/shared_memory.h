// The memory that `gpuvm run` shares with programs.
#pragma once

#include <cstddef>

namespace gpuvm::os {

// Maps a file by its path, or a System V segment by its decimal id. Null if that is absent or too small.
void* map_shared(const char* name, size_t bytes);

}  // namespace gpuvm::os

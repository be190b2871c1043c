// The descriptors that the tool was started with. They are the program's; any others are the tool's own, or
// those of a library that is preloaded into it.
#pragma once

#include <vector>

namespace gpuvm::cli {

std::vector<int> inherited_descriptors();

// If the tool was started with a standard stream closed, keeps its own files from taking that number.
void reserve_standard_streams();

// Lets go of all but stderr: a pipe must close when the program closes it.
void release_inherited_descriptors();

}  // namespace gpuvm::cli

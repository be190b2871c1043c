// Which frames of a stack are the program's, and which belong to the system or to a device API.
#pragma once

#include "cli/report/symbols.h"

namespace gpuvm::cli {

// Without the OpenCL loader and the insides of CUDA's libraries, whose many paths would split one call into
// several sites. The function that the program called, such as cudaMemcpy, stays.
std::vector<Location> from_entry_point(std::vector<Location> stack);

// The location that a user would edit: the innermost outside the system's and the APIs' libraries and headers,
// if there is one.
Location user_location(const std::vector<Location>& stack);

}  // namespace gpuvm::cli

// Which frames of a stack are the program's, and which belong to the system or to a device API.
#pragma once

#include "cli/report/symbols.h"

namespace gpuvm::cli {

// Without the OpenCL loader and the insides of CUDA's libraries, whose many paths would split one call into
// several sites. The function that the program called, such as cudaMemcpy, stays.
std::vector<Location> from_entry_point(std::vector<Location> stack);

// Whether it lies outside the system's, the APIs' and Python's libraries and headers. The second tells that of
// an executable or library, before its symbols have been read.
bool is_users(const Location& location);
bool may_be_users(const std::string& module);

// The location that a user would edit: the innermost of theirs, if there is one. Python comes before native
// code.
Location user_location(const std::vector<Location>& stack);

}  // namespace gpuvm::cli

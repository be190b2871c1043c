#pragma once

#include "cli/report/symbols.h"

namespace gpuvm::cli {

// The location that a user would edit: the innermost outside the system's libraries and headers, if there is
// one.
Location user_location(const std::vector<Location>& stack);

}  // namespace gpuvm::cli

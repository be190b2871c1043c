// Whose a file of a Python program is, by its path.
#pragma once

#include <cstdint>
#include <string>

namespace gpuvm::cli {

// In the order in which they deserve to name a site.
enum class PythonFile : uint8_t { users, generated, package, array_library, pythons_own };

PythonFile rank_of_python_file(const std::string& path);

// For native code too: whether it belongs to Python or to an installed package.
bool is_in_python_library(const std::string& path);

}  // namespace gpuvm::cli

#include "cli/report/own_place.h"

#include <algorithm>
#include <filesystem>

namespace gpuvm::cli {
namespace {

bool belongs_to_system(const std::string& path) {
  return path.starts_with("/lib/") || path.starts_with("/lib64/") ||
         (path.starts_with("/usr/") && !path.starts_with("/usr/local/") && !path.starts_with("/usr/src/"));
}

// Such headers are often copied into a project, and without debug information only their names tell.
bool is_binding(const Location& location) {
  const auto file = std::filesystem::path(location.file).filename();
  return file == "opencl.hpp" || file == "cl2.hpp" || file == "cl.hpp" || file == "gpuvm.hpp" ||
         location.function.starts_with("gpuvm::") || location.function.starts_with("cl::") ||
         location.function.starts_with("boost::compute::");
}

}  // namespace

Location user_location(const std::vector<Location>& stack) {
  const auto own = std::find_if(stack.begin(), stack.end(), [](const Location& location) {
    return !belongs_to_system(location.module) && !belongs_to_system(location.file) && !is_binding(location);
  });
  if (own != stack.end()) return *own;
  if (stack.empty()) return {};
  // A stripped library has names only for the functions that it exports.
  const auto named = std::find_if(stack.begin(), stack.end(), [&](const Location& location) {
    return !location.function.empty() && location.module == stack.front().module;
  });
  return named != stack.end() ? *named : stack.front();
}

}  // namespace gpuvm::cli

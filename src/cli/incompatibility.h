// What keeps the preload library out of a program, as far as the program's file shows.
#pragma once

#include <optional>
#include <string>

namespace gpuvm::cli {

struct Incompatibility {
  std::string reason;    // for example "/bin/busybox is statically linked"
  bool ignores_preload;  // LD_PRELOAD does it no harm, and may still serve its children
};

// Follows scripts to their interpreters.
std::optional<Incompatibility> find_incompatibility(const std::string& program);

}  // namespace gpuvm::cli

// Getting the preload library into a program, and telling when that cannot work.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "cli/shared_memory.h"
#include "cli/supervisor.h"
#include "stats/counters.h"

namespace gpuvm::cli {

// libgpuvm-preload.so, found from the place of the tool's own file.
std::filesystem::path find_preload_library();

// What keeps the library out of a program, as far as the program's file shows.
struct Incompatibility {
  std::string reason;    // for example "/bin/busybox is statically linked"
  bool ignores_preload;  // LD_PRELOAD does it no harm, and may still serve its children
};

// Follows scripts to their interpreters.
std::optional<Incompatibility> find_incompatibility(const std::string& program);

// What one run under gpuvm needs: the variables that bring the library in, and the counters that it fills.
class Preload {
 public:
  // Tells the user if the library cannot enter this program.
  Preload(const std::string& program, const Variables& settings);

  // Without this, each process prints its own summary.
  void share_counters();

  const Variables& variables() const { return variables_; }

  // For after the run.
  const Counters& counters() const;
  bool entered() const { return (*counters_)->processes_entered != 0; }
  std::string why_absent() const;
  void explain_absence() const;

 private:
  std::string loadable_path();

  std::unique_ptr<SharedMemory<Counters>> counters_;
  Descriptor library_folder_;
  Variables variables_;
  std::string incompatibility_;  // that the user was told of
};

}  // namespace gpuvm::cli

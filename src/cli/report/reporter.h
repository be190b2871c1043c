#pragma once

#include <optional>

#include "cli/commands.h"
#include "cli/report/output_file.h"
#include "cli/shared_memory.h"
#include "stats/recording.h"

namespace gpuvm::cli {

// Serves --report and --trace for one run, and does nothing without them.
class Reporter {
 public:
  // Refuses paths that cannot be written.
  explicit Reporter(const Arguments& arguments);

  void add_variable(Variables& variables) const;

  // False, after telling the user, if a file could not be written.
  bool write(const Words& command, const Outcome& outcome, const Counters& counters);

 private:
  std::optional<OutputFile> report_, trace_;
  bool as_page_ = false;
  std::optional<SharedMemory<Recording>> recording_;
};

}  // namespace gpuvm::cli

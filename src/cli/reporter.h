#pragma once

#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/recorded_command.h"
#include "cli/shared_memory.h"

namespace gpuvm::cli {

// Serves --record, --report and --trace for one run, and does nothing without them.
class Reporter {
 public:
  // Refuses paths that cannot be written.
  explicit Reporter(const Arguments& arguments);

  bool is_wanted() const { return is_wanted_; }

  // Adds the variables that make a program record.
  void start_recording(Variables& variables);

  // False, after telling the user, if a file could not be written.
  bool write(const Outcome& outcome, const Counters& counters);

  // Tells the user what the report says of time, and which files were written, unless --quiet.
  void print_summary() const;

 private:
  bool try_writing(const char* kind, const OutputFile& file, const FinishedRun& run,
                   const std::function<void(const Sink&)>& produce);

  const Words& program_;
  bool is_wanted_;
  std::optional<OutputFile> report_, trace_;
  bool as_html_ = false;
  std::optional<SharedMemory<Recording>> recording_;
  std::optional<SharedMemory<RecordedCommand>> command_;
  std::vector<std::string> closing_lines_;
};

}  // namespace gpuvm::cli

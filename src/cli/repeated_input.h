#pragma once

#include "cli/descriptor.h"

namespace gpuvm::cli {

// The tool's standard input, from its start, for one of several runs. A file is rewound, and a terminal counts
// as empty. A stream is kept in `spool` as it comes, so a run never waits for input that it does not read.
class RepeatedInput {
 public:
  explicit RepeatedInput(const Descriptor& spool);
  RepeatedInput(const RepeatedInput&) = delete;
  ~RepeatedInput() { end(); }

  int descriptor() const { return input_.number(); }

  // False if some of the input was lost.
  bool end();

 private:
  Descriptor input_;
  off_t file_start_;
  pid_t feeder_ = 0;
};

}  // namespace gpuvm::cli

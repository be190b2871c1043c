// What `gpuvm compare` found, and how it shows that.
#pragma once

#include <cstdint>

#include "cli/descriptor.h"
#include "cli/supervisor.h"

namespace gpuvm::cli {

struct Trial {
  Outcome outcome;
  std::string last_line;
  Words differences = {};  // from the first plain run, each like "exit status differs"
  uint64_t bytes_requested = 0, bytes_moved = 0;
  Words caveats = {};
};

struct Comparison {
  std::vector<Trial> plain, lazy;        // if there is one more plain run, the first was a warm-up
  Words written_files, unwritten_files;  // those of --check, by what the first plain run did
  uint64_t ignored_lines = 0;            // the most in any run
};

// Cut to fit its column.
std::string last_line(const Descriptor& output);

// Returns whether all runs did the same.
bool print_comparison(const Comparison& comparison);

}  // namespace gpuvm::cli

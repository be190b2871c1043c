// The tool's commands. Each returns the exit status.
#pragma once

#include <optional>

#include "cli/supervisor.h"

namespace gpuvm::cli {

struct Arguments {
  Words program;
  Variables settings;  // the runtime's options, as its variables
  std::optional<std::string> report, trace, runs;
  bool record = false;
  Words checked_files, ignored_lines;
};

int run(const Arguments& arguments);
int compare(const Arguments& arguments);
int doctor(const Arguments& arguments);
int live_report(const std::optional<std::string>& format, const std::optional<std::string>& names_file);

// Hidden, for the doctor. Takes "CUDA" or "OpenCL", and prints JSON: what is installed or, given a device's
// number too, what the self-test measured.
inline constexpr const char* probe_command = "doctor-probe";
int probe(const Words& words);

}  // namespace gpuvm::cli

// Finding and starting programs, and the ways in which processes end.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace gpuvm::cli {

bool can_execute(const std::filesystem::path& path);

// Those of PATH, in order.
std::vector<std::filesystem::path> path_folders();

// The file that a shell would run for this name; empty if PATH has none.
std::filesystem::path search_path(const std::string& name);

sigset_t all_signals();
sigset_t only_signal(int signal);

// A write beyond `ulimit -f` then fails like any other. Programs still get SIGXFSZ as the tool got it.
void survive_file_size_limit();

// Runs the job in a child that does not outlive the tool.
pid_t start_child(const std::function<void()>& job);

// Kills the child and waits for it.
void end_child(pid_t child);

struct Ending {
  int exit_status = 0;
  int signal = 0;  // that killed the process, or 0

  bool operator==(const Ending&) const = default;
  std::string describe() const;             // "exit status 0", "killed by SIGSEGV"
  [[noreturn]] void exit_likewise() const;  // ends the tool with this status or by this signal
};

}  // namespace gpuvm::cli

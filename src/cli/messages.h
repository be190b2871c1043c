// What the tool tells its user, and how it fails.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gpuvm::cli {

// With control characters replaced: they would break the line or drive the terminal.
std::string printable(std::string_view text);

// For example "1.5 MiB".
std::string format_bytes(uint64_t bytes);

// One line on stderr, after "gpuvm: ".
void tell(std::string_view line);

// The statuses of the tool's own failures, as env(1) and the shells have them.
enum Status : int { bad_usage = 2, tool_failed = 125, cannot_execute = 126, not_found = 127 };

// Ends the tool with one line on stderr.
struct Failure : std::runtime_error {
  Failure(Status exit_status, const std::string& line) : std::runtime_error(line), status(exit_status) {}
  Status status;
};

// The tool has run into a limit on its memory, descriptors or processes.
struct Shortage : Failure {
  explicit Shortage(const std::string& line) : Failure(tool_failed, line) {}
};

// Passes on the result of a call that fails with -1 and errno.
template <class Result>
Result checked(Result result, const char* purpose) {
  if (result != -1) return result;
  const int error = errno;
  const std::string line = std::string("cannot ") + purpose + ": " + strerror(error);
  if (error == EMFILE || error == ENFILE || error == ENOMEM || error == EAGAIN) throw Shortage(line);
  throw Failure(tool_failed, line);
}

}  // namespace gpuvm::cli

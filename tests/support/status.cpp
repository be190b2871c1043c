#include "support/status.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "support/require.h"
#include "support/words.h"

namespace support {

// Allocates nothing, or a test that polls would grow what it measures: a sanitizer keeps freed memory.
size_t status_bytes(const char* label, const char* file) {
  std::array<char, 8 * KiB> text{};
  const int status = open(file, O_RDONLY);
  REQUIRE(read(status, text.data(), text.size() - 1) > 0 && close(status) == 0);
  const char* const line = strstr(text.data(), label);
  REQUIRE(line);
  return strtoul(line + strlen(label), nullptr, 10) * KiB;
}

size_t mapping_count() {
  const long maps = unguarded_call(SYS_open, "/proc/self/maps", O_RDONLY);
  size_t count = 0;
  std::array<char, 16 * KiB> text;
  for (ssize_t size; (size = read(static_cast<int>(maps), text.data(), text.size())) > 0;)
    count += std::count(text.data(), text.data() + size, '\n');
  close(static_cast<int>(maps));
  return count;
}

void await_sleep(pid_t thread) {
  for (;; sched_yield()) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    for (std::string line; std::getline(status, line);)
      if (line.starts_with("State:\tS")) return;
  }
}

void await_end(pid_t thread) {
  while (tgkill(getpid(), thread, 0) == 0) sched_yield();
}

}  // namespace support

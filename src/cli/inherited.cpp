#include "cli/inherited.h"

#include <dirent.h>
#include <unistd.h>

#include <bitset>

#include "cli/messages.h"
#include "os/file.h"

namespace gpuvm::cli {
namespace {

constinit std::bitset<size_t{1} << 16> open_at_start;
constinit size_t open_at_start_end = 0;

// Runs before any library's constructor, so it calls no library.
void list_descriptors() {
  const os::File folder("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) char entries[4096];
  for (long size = 0; (size = os::sys(SYS_getdents64, folder.descriptor(), entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<const dirent64*>(&entries[at])->d_reclen) {
      const char* digit = &entries[at + offsetof(dirent64, d_name)];
      size_t number = 0;
      while (*digit >= '0') number = 10 * number + (*digit++ - '0');
      if (*digit || number >= open_at_start.size() || static_cast<long>(number) == folder.descriptor())
        continue;
      open_at_start[number] = true;
      open_at_start_end = std::max(open_at_start_end, number + 1);
    }
  }
}

[[gnu::used, gnu::section(".preinit_array")]] void (*const list_descriptors_first)() = list_descriptors;

}  // namespace

std::vector<int> inherited_descriptors() {
  std::vector<int> numbers;
  for (int number = 0; static_cast<size_t>(number) < open_at_start_end; ++number)
    if (open_at_start[number] && fcntl(number, F_GETFD) == 0) numbers.push_back(number);
  return numbers;
}

void reserve_standard_streams() {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream)
    if (fcntl(stream, F_GETFD) < 0) checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
}

// The numbers stay taken, or a library that was told to log to one would write into a file of the tool's.
void release_inherited_descriptors() {
  for (const int number : inherited_descriptors()) {
    if (number == STDERR_FILENO) continue;
    close(number);
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0 || null == number) continue;
    dup3(null, number, O_CLOEXEC);
    close(null);
  }
}

}  // namespace gpuvm::cli

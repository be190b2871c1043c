#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "os/syscall.h"

namespace gpuvm::os {

// Removes the digits at the front of the text and returns their value, or the largest that fits.
inline uint64_t take_number(std::string_view& text, unsigned base) {
  uint64_t value = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    const size_t digit = std::string_view("0123456789abcdef", base).find(text.front());
    if (digit == std::string_view::npos) break;
    value = value > (UINT64_MAX - digit) / base ? UINT64_MAX : value * base + digit;
  }
  return value;
}

// Open only for a moment: a descriptor that stayed would change the program's numbering, or be closed by it.
class File {
 public:
  explicit File(const char* path, int flags = O_RDONLY)
      : descriptor_(sys(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC)) {}
  File(const File&) = delete;
  ~File() {
    if (is_open()) sys(SYS_close, descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }
  long descriptor() const { return descriptor_; }

  // The next bytes; none at the end or after an error.
  std::string_view read(std::span<char> buffer) const {
    const long size = sys(SYS_read, descriptor_, buffer.data(), buffer.size());
    return {buffer.data(), static_cast<size_t>(size > 0 ? size : 0)};
  }

  // Long lines are cut short.
  template <class Visit>
  void for_each_line(Visit visit) const {
    std::array<char, 2048> buffer;
    std::array<char, 256> line;
    size_t length = 0;
    for (std::string_view text; !(text = read(buffer)).empty();) {
      for (const char letter : text) {
        if (letter == '\n')
          visit(std::string_view(line.data(), std::exchange(length, 0)));
        else if (length < line.size())
          line[length++] = letter;
      }
    }
  }

  // For a folder in /proc whose entries are numbers. False if they cannot be listed.
  template <class Visit>
  bool for_each_number(Visit visit) const {
    alignas(dirent64) std::array<char, 4096> buffer{};
    for (;;) {
      const long size = sys(SYS_getdents64, descriptor_, buffer.data(), buffer.size());
      if (size <= 0) return size == 0;
      for (long offset = 0; offset < size;) {
        std::string_view name = &buffer[offset + offsetof(dirent64, d_name)];
        if (name[0] != '.') visit(static_cast<int>(take_number(name, 10)));
        offset += reinterpret_cast<const dirent64*>(&buffer[offset])->d_reclen;
      }
    }
  }

 private:
  long descriptor_;
};

}  // namespace gpuvm::os

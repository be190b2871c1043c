// Lines of text, made without stdio or the heap so that workers and signal handlers can speak.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "os/range.h"

namespace gpuvm::os {

struct Bytes {
  uint64_t count;
};

// Drops what does not fit.
class Text {
 public:
  constexpr Text() = default;
  template <class... Parts>
  explicit Text(const Parts&... parts) {
    (append(parts), ...);
  }

  const char* c_str() const { return text_.data(); }
  void print_line() const;  // on stderr, after line_start()

 private:
  void append(std::string_view words);
  void append(int64_t number);
  void append(Bytes bytes);
  void append(Range range);
  void append_digits(uint64_t number, unsigned base);

  std::array<char, 400> text_{};
  size_t size_ = 0;
};

// "gpuvm: ", and the rank in a job of several processes.
Text line_start();

template <class... Parts>
void say(const Parts&... parts) {
  Text(parts...).print_line();
}

[[noreturn]] void abort_process();

template <class... Parts>
[[noreturn]] void die(const Parts&... parts) {
  say(parts...);
  abort_process();
}

inline constexpr bool checks_enabled = GPUVM_CHECKS;

inline void check(bool holds, const char* what) {
  if (checks_enabled && !holds) die("internal check failed: ", what);
}

}  // namespace gpuvm::os

#include "cli/messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>

#include "os/message.h"

namespace gpuvm::cli {

std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return result;
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const int power = (63 - std::countl_zero(bytes)) / 10;
  return fmt::format("{:.1f} {}iB", std::ldexp(static_cast<double>(bytes), -10 * power), " KMGTPE"[power]);
}

void tell(std::string_view line) {
  fputs(fmt::format("{}{}\n", os::line_start().c_str(), printable(line)).c_str(), stderr);
}

}  // namespace gpuvm::cli

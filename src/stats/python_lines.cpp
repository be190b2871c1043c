#include "stats/python_lines.h"

#include <cstdint>

namespace gpuvm::python {
namespace {

// Pairs of a length and a change of line, which in 3.9 comes after those bytes and in 3.10 before them.
int line_by_pairs(bool change_comes_after, std::string_view table, int line, long offset) {
  constexpr int8_t no_line = -128;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    offset -= static_cast<uint8_t>(table[0]);
    const auto change = static_cast<int8_t>(table[1]);
    if (change_comes_after ? offset >= 0 : change != no_line) line += change;
    if (offset < 0) break;
  }
  return line;
}

// Six bits a byte, the lowest first, and the lowest of all is the sign.
int signed_number(std::string_view bytes) {
  unsigned number = 0, shift = 0;
  for (const unsigned char byte : bytes) {
    number |= (byte & 63U) << shift;
    shift += 6;
    if (!(byte & 64) || shift > 30) break;
  }
  return static_cast<int>(number >> 1) * (number & 1 ? -1 : 1);
}

// Only an entry's first byte has the top bit set. It holds a kind, and a count of two-byte instructions.
int line_by_locations(std::string_view table, int line, long offset) {
  enum : uint8_t { same_line = 10, without_columns = 13, no_location = 15 };
  while (!table.empty() && offset >= 0) {
    const auto first = static_cast<uint8_t>(table[0]);
    table.remove_prefix(1);
    if (!(first & 0x80)) continue;
    const int kind = first >> 3 & 15;
    if (kind >= same_line && kind != no_location)
      line += kind < without_columns ? kind - same_line : signed_number(table);
    offset -= 2L * ((first & 7) + 1);
  }
  return line;
}

}  // namespace

int line_at(unsigned minor_version, std::string_view table, int first_line, long offset) {
  return minor_version >= 11 ? line_by_locations(table, first_line, offset)
                             : line_by_pairs(minor_version == 9, table, first_line, offset);
}

}  // namespace gpuvm::python

// Where CPython on x86-64 keeps what a traceback needs. Its API for that wants the GIL, and allocates.
#pragma once

#include <cstdint>

namespace gpuvm::python {

// Offsets in bytes, as the headers of each version give them.
struct Layout {
  uint8_t minor_version;
  uint8_t code_size;  // PyCode_Type.tp_basicsize, which tells an unusual build. From 3.11 the bytecode follows.

  struct {
    uint8_t frame;
    int8_t in_cframe;  // where `frame` leads to a _PyCFrame; else -1
  } thread;
  struct {
    uint8_t previous, code, instruction;
  } frame;
  struct {
    uint8_t first_line, file, name, line_table;
  } code;
  struct {
    uint8_t ascii, other;
  } characters;  // of a str
};

inline constexpr Layout layouts[] = {
    {9, 176, {24, -1}, {24, 32, 104}, {40, 104, 112, 120}, {48, 72}},
    {10, 176, {24, -1}, {24, 32, 96}, {40, 104, 112, 120}, {48, 72}},
    {11, 184, {56, 8}, {48, 32, 56}, {72, 112, 120, 136}, {48, 72}},
    {12, 192, {56, 0}, {8, 0, 56}, {68, 112, 120, 136}, {40, 56}},
    {13, 200, {72, -1}, {8, 0, 56}, {68, 112, 120, 136}, {40, 56}},
    {14, 208, {72, -1}, {8, 0, 56}, {68, 112, 120, 136}, {40, 56}},
    {15, 208, {72, -1}, {8, 0, 56}, {68, 112, 120, 136}, {40, 56}},
};

// The same in all of them.
inline constexpr unsigned type_of_object = 8, length_of_object = 16, size_of_instances = 32, state_of_str = 32,
                          data_of_bytes = 32;

// A free-threaded build has a longer header on every object. From 3.14 each thread also runs its own copy of
// the bytecode, from a list that ends the code object, and a str's flags begin later.
namespace free_threaded {
inline constexpr unsigned longer_header = 16, copy_of_frame = 72, first_copy = 8, later_flags = 6;
}

}  // namespace gpuvm::python

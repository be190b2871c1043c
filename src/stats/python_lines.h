#pragma once

#include <string_view>

namespace gpuvm::python {

// The line of the instruction at this offset in a code object's bytecode, by that object's table of lines.
int line_at(unsigned minor_version, std::string_view table, int first_line, long offset);

}  // namespace gpuvm::python

// One copy of any shape, between any two kinds of memory.
#pragma once

#include "memory.h"

namespace mock {

enum class Form : uint8_t { synchronous, asynchronous };

struct Transfer {
  struct End {
    Address first = 0;
    bool may_be_ordinary = true;
    size_t row_pitch = 0, slice_pitch = 0;
  };

  size_t payload() const { return width * height * depth; }
  size_t span(const End& end) const;
  int validate() const;

  // Waits as the driver does, which depends on the kinds of memory.
  int submit(Stream* stream, Form form) const;

  // For a graph, which reaches even ordinary memory only when it runs.
  Command as_command() const;

  End to, from;
  size_t width = 0, height = 1, depth = 1;
};

// Returns an error code.
int describe(const Copy3D* copy, Transfer& transfer);

}  // namespace mock

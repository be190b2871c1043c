// Where the bytes of a transfer lie in host memory.
#pragma once

#include "os/range.h"

namespace gpuvm {

// Rows of bytes, in slices. The default stands for arguments that make no sense, which the driver will refuse.
struct HostLayout {
  Address first = 0;
  size_t row_bytes = 0, rows = 0, slices = 0;
  size_t row_pitch = 0, slice_pitch = 0;

  static HostLayout of_bytes(const void* pointer, size_t bytes);
  static HostLayout of_rect(const void* pointer, const size_t* origin, const size_t* region, size_t row_pitch,
                            size_t slice_pitch);

  size_t payload() const { return row_bytes * rows * slices; }
  Range span() const;  // from the first byte to the last
  bool is_dense() const { return payload() == span().size(); }
  bool rows_are_apart() const { return row_pitch >= row_bytes && slice_pitch >= row_pitch * rows; }

  // The first stretch of payload in `part`, or an empty range. The rows are apart.
  Range first_stretch(Range part) const;

  // From this byte of the payload to the end of its row.
  Range row_from(size_t offset) const;
};

}  // namespace gpuvm

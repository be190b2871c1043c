// Cutting any bytes of an image's host array into the boxes of pixels that OpenCL can move.
#pragma once

#include "device/host_layout.h"

namespace gpuvm::opencl {

struct Box {
  Range offsets;                         // from its first byte to its last
  std::array<size_t, 3> origin, region;  // in pixels, rows and slices
  size_t skipped = 0;                    // bytes of its first pixel that lie before the offsets
  bool is_partial = false;               // it is only some bytes of one pixel
};

struct PixelGrid {
  HostLayout layout;
  size_t pixel_bytes;

  Range first_stretch(Range offsets) const;

  // The largest box that starts with the first pixel byte among the offsets. Its own are empty if there is
  // none.
  Box first_box(Range offsets) const;

  template <class Visit>
  bool for_each_box(Range offsets, Visit visit) const {
    for (Box box; !(box = first_box(offsets)).offsets.empty(); offsets.begin = box.offsets.end)
      if (!visit(box)) return false;
    return true;
  }
};

}  // namespace gpuvm::opencl

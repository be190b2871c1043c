#include "device/host_layout.h"

namespace gpuvm {
namespace {

// Refuses sizes so large that the arithmetic on them could wrap.
HostLayout checked(HostLayout layout) {
  constexpr double address_space = 0x1p47;
  const auto product = [](size_t a, size_t b) { return static_cast<double>(a) * static_cast<double>(b); };
  const double most = product(std::max(layout.row_bytes, layout.row_pitch), layout.rows);
  const double slice = std::max(most, static_cast<double>(layout.slice_pitch));
  const bool sane =
      layout.first && most > 0 && layout.slices > 0 &&
      slice * static_cast<double>(layout.slices) + static_cast<double>(layout.first) < 2 * address_space;
  return sane ? layout : HostLayout{};
}

}  // namespace

HostLayout HostLayout::of_bytes(const void* pointer, size_t bytes) {
  return checked({address_of(pointer), bytes, 1, 1, bytes, bytes});
}

HostLayout HostLayout::of_rect(const void* pointer, const size_t* origin, const size_t* region,
                               size_t row_pitch, size_t slice_pitch) {
  if (!pointer || !origin || !region) return {};
  if (!row_pitch) row_pitch = region[0];
  if (!slice_pitch) slice_pitch = row_pitch * region[1];
  const Address first = address_of(pointer) + origin[0] + origin[1] * row_pitch + origin[2] * slice_pitch;
  return checked({first, region[0], region[1], region[2], row_pitch, slice_pitch});
}

Range HostLayout::span() const {
  if (!first) return {};
  return {first, first + (slices - 1) * slice_pitch + (rows - 1) * row_pitch + row_bytes};
}

Range HostLayout::row_from(size_t offset) const {
  const size_t row = offset / row_bytes;
  const Address begin = first + row / rows * slice_pitch + row % rows * row_pitch;
  return {begin + offset % row_bytes, begin + row_bytes};
}

Range HostLayout::first_stretch(Range part) const {
  part = part.clip(span());
  if (part.empty() || is_dense()) return part;
  size_t slice = (part.begin - first) / slice_pitch;
  const size_t within = part.begin - first - slice * slice_pitch;
  size_t row = within / row_pitch + (within % row_pitch >= row_bytes ? 1 : 0);
  if (row >= rows) {
    row = 0;
    ++slice;
  }
  const Address begin = first + slice * slice_pitch + row * row_pitch;
  return part.clip({begin, begin + row_bytes});
}

}  // namespace gpuvm

#include "hooks/cuda/operands.h"

namespace gpuvm::hooks::cuda {
namespace {

Operand operand_of(const Copy3D::Side& side, const Copy3D& copy) {
  if (side.type == MemoryType::array) return {side.type, {}};
  const void* const base =
      side.type == MemoryType::host ? side.host : reinterpret_cast<const void*>(side.device);
  const size_t origin[] = {side.x, side.y, side.z}, region[] = {copy.width, copy.height, copy.depth};
  return {side.type, HostLayout::of_rect(base, origin, region, side.pitch, side.pitch * side.height)};
}

bool is_plain(const Copy3D::Side& side, const Copy3D& copy) {
  const bool is_linear =
      side.type == MemoryType::host || side.type == MemoryType::device || side.type == MemoryType::unified;
  return is_linear && !side.level && !side.context && side.pitch < 2 * GiB && side.x <= side.pitch &&
         copy.width <= side.pitch - side.x && side.y <= side.height && copy.height <= side.height - side.y;
}

}  // namespace

bool Operand::is_on_host() const {
  return type == MemoryType::host ||
         (type == MemoryType::unified && Memory(layout.first).type != MemoryType::device);
}

std::optional<Direction> Operands::direction() const {
  const bool is_upload = from.is_on_host();
  if (is_upload == to.is_on_host()) return {};
  return is_upload ? Direction::upload : Direction::download;
}

Operands operands_of(Address to, MemoryType to_type, Address from, MemoryType from_type, size_t bytes) {
  const auto operand = [&](Address address, MemoryType type) {
    return Operand{type, HostLayout::of_bytes(reinterpret_cast<const void*>(address), bytes)};
  };
  return {operand(to, to_type), operand(from, from_type), to && from};
}

Operands operands_of(const Copy3D& copy) {
  return {operand_of(copy.to, copy), operand_of(copy.from, copy),
          is_plain(copy.to, copy) && is_plain(copy.from, copy)};
}

}  // namespace gpuvm::hooks::cuda

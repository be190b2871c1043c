#include "guard/verbs.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <algorithm>
#include <span>

#include "guard/buffers.h"
#include "memory/provenance.h"
#include "memory/step_down.h"

namespace gpuvm::guard {
namespace {

// ib_uverbs_ioctl_hdr and ib_uverbs_attr.
struct Header {
  uint16_t length, object, method, count;
  uint64_t unused;
  uint32_t driver, padding;
};
struct Attribute {
  uint16_t id, length, unused[2];
  uint64_t data;
};

template <class Item>
std::span<const Item> readable(Word address, size_t count = 1) {
  const Range bytes = bytes_at(address, count * sizeof(Item));
  return {as_pointer<const Item>(address), is_readable(bytes) ? count : 0};
}

// libibverbs wraps the commands that it once wrote to the device.
Range registered_by_command(Word command, Word input) {
  constexpr uint32_t changes_range = 1;
  if (command == IB_USER_VERBS_CMD_REG_MR)
    for (const auto& request : readable<ib_uverbs_reg_mr>(input))
      return bytes_at(request.start, request.length);
  if (command == IB_USER_VERBS_CMD_REREG_MR)
    for (const auto& request : readable<ib_uverbs_rereg_mr>(input))
      if (request.flags & changes_range) return bytes_at(request.start, request.length);
  return {};
}

}  // namespace

// All of memory means implicit on-demand paging, which pins nothing. Below the lazy level, registered pages
// stay as they are anyway.
void before_registering(Range bytes) {
  if (bytes != Range::everything() && !is_own_call() && level == Level::lazy) exclude_while_mapped(bytes);
}

void after_registering(Range bytes) {
  if (bytes == Range::everything())
    step_down(Level::staged, "the program registers all its memory with an RDMA device",
              "Turn implicit on-demand paging off in its network library.");
}

Range registered_by(Word address) {
  // Older headers lack these.
  enum : uint16_t { reg_mr = 5, reg_mr_address = 4, reg_mr_length = 5, reg_mr_descriptor = 7 };
  constexpr uint16_t umem_descriptor = MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR + 5;
  if (readable<Header>(address).empty()) return {};
  const Header& header = *as_pointer<const Header>(address);
  const auto attributes = readable<Attribute>(address + sizeof header, header.count);
  const auto find = [&](uint16_t id) { return std::ranges::find(attributes, id, &Attribute::id); };
  const auto has = [&](uint16_t id) { return find(id) != attributes.end(); };
  const auto value = [&](uint16_t id) -> Word { return has(id) ? find(id)->data : 0; };
  if (header.object == UVERBS_OBJECT_DEVICE && header.method == UVERBS_METHOD_INVOKE_WRITE)
    return registered_by_command(value(UVERBS_ATTR_WRITE_CMD), value(UVERBS_ATTR_CORE_IN));
  // With a descriptor, the memory is a device's.
  if (header.object == UVERBS_OBJECT_MR && header.method == reg_mr && !has(reg_mr_descriptor))
    return bytes_at(value(reg_mr_address), value(reg_mr_length));
  if (header.driver == RDMA_DRIVER_MLX5 && header.object == MLX5_IB_OBJECT_DEVX_UMEM &&
      header.method == MLX5_IB_METHOD_DEVX_UMEM_REG && !has(umem_descriptor))
    return bytes_at(value(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR), value(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN));
  return {};
}

}  // namespace gpuvm::guard

#include "guard/verbs.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <span>

#include "guard/buffers.h"
#include "memory/provenance.h"
#include "memory/step_down.h"

namespace gpuvm::guard {
namespace {

// ib_uverbs_ioctl_hdr and ib_uverbs_attr.
struct Header {
  uint16_t length, object, method, count;
  uint64_t unused[2];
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

// libibverbs wraps the commands that it once wrote to the device.
Range registered_by(Word header) {
  constexpr uint32_t changes_range = 1;
  const auto head = readable<Header>(header);
  if (head.empty() || head[0].object != UVERBS_OBJECT_DEVICE || head[0].method != UVERBS_METHOD_INVOKE_WRITE)
    return {};
  Word command = 0, input = 0;
  for (const Attribute& attribute : readable<Attribute>(header + sizeof(Header), head[0].count)) {
    if (attribute.id == UVERBS_ATTR_WRITE_CMD) command = attribute.data;
    if (attribute.id == UVERBS_ATTR_CORE_IN) input = attribute.data;
  }
  if (command == IB_USER_VERBS_CMD_REG_MR && is_readable(bytes_at(input, sizeof(ib_uverbs_reg_mr)))) {
    const auto* request = as_pointer<const ib_uverbs_reg_mr>(input);
    return bytes_at(request->start, request->length);
  }
  if (command == IB_USER_VERBS_CMD_REREG_MR && is_readable(bytes_at(input, sizeof(ib_uverbs_rereg_mr)))) {
    const auto* request = as_pointer<const ib_uverbs_rereg_mr>(input);
    if (request->flags & changes_range) return bytes_at(request->start, request->length);
  }
  return {};
}

}  // namespace gpuvm::guard

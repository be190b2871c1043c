// Batches, and the single copies that share their attributes. These may use ordinary memory after they return.
#include "device/cuda/event.h"
#include "engine/device_lock.h"
#include "hooks/cuda/copy_route.h"

namespace gpuvm::hooks::cuda {
namespace {

// CUDA_MEMCPY3D_BATCH_OP. It counts in elements, which are bytes unless a CUDA array takes part.
struct Batched3D {
  struct Side {
    enum : int { pointer = 1 } kind;  // NOLINT(performance-enum-size): the driver's
    Address address;
    size_t row_length, layer_height, hint;
  } from, to;
  size_t width, height, depth;
  unsigned order, flags;
};

Operands operands_in(const Batched3D& copy) {
  constexpr size_t largest_element = 16;
  const size_t element = copy.from.kind == copy.to.kind ? 1 : largest_element;
  const auto side = [&](const Batched3D::Side& one) {
    return Copy3D::Side{.type = one.kind == Batched3D::Side::pointer ? MemoryType::unified : MemoryType::array,
                        .device = one.address,
                        .pitch = element * std::max(one.row_length, copy.width),
                        .height = std::max(one.layer_height, copy.height)};
  };
  Operands operands =
      operands_of({side(copy.from), side(copy.to), element * copy.width, copy.height, copy.depth});
  operands.is_plain = false;
  return operands;
}

Operands unified(Address to, Address from, size_t bytes) {
  return operands_of(to, MemoryType::unified, from, MemoryType::unified, bytes);
}

// `operands_at` gives those of each copy.
template <class OperandsAt>
int pass_copies(Call& call, size_t count, OperandsAt operands_at) {
  SettledCopies settled(call, SettledCopies::Ordinary::in_stream_order);
  for (size_t index = 0; index < count; ++index) settled.add(operands_at(index));
  if (const int error = pass(call)) return error;
  settled.note_enqueued();
  return success;
}

void count_passed(const Call& call, Operands operands) {
  operands.is_plain = false;
  if (CopyRoute route(call, operands); !route.substitute()) route.count();
}

int pass_3d(Call& call, const Batched3D* copies, size_t count) {
  const CopyScope scope(call);
  if (!copies) return pass(call);
  const int error = pass_copies(call, count, [&](size_t index) { return operands_in(copies[index]); });
  for (size_t index = 0; error == success && index < count; ++index)
    count_passed(call, operands_in(copies[index]));
  return error;
}

// It waits about as long as the bytes would take on PCIe.
bool is_idle_soon(Stream stream, size_t bytes) {
  constexpr size_t bytes_in_a_ns = 32;
  const ProgramContext& context = *current_context();
  const Current relaxed(context);
  return is_idle_within(context, stream, bytes / bytes_in_a_ns) && !engine::any_callback_due();
}

int copy_alone(const Call& call, const Operands& operands) {
  CopyRoute route(call, operands);
  if (!route.substitute()) {
    SettledCopies settled(call, SettledCopies::Ordinary::during_call);
    settled.add(operands);
    const DriverScope in_driver;
    const Enqueuing enqueuing(current_context());
    const HostLayout& from = operands.from.layout;
    if (const int error = cu.cuMemcpyAsync(operands.to.layout.first, from.first, from.payload(), call.stream()))
      return error;
  }
  route.count();
  return success;
}

}  // namespace

// (targets, sources, sizes, count, ...). Its copies are in no order, and in an idle stream their turn is now.
// So the large ones are made afterwards, one by one. In the batch a harmless copy takes the place of each, so
// that the driver judges all that it would have.
int copy_batch(Call& call) {
  const CopyScope scope(call);
  const auto *to = call.pointer<const Address>(0), *from = call.pointer<const Address>(1);
  const auto* sizes = call.pointer<const size_t>(2);
  const size_t count = call[3];
  if (!to || !from || !sizes) return pass(call);

  static constinit char ignored = 0;
  std::array<os::Vector<Address>, 3> lists;
  std::optional<bool> is_idle;
  for (size_t index = 0; index < count; ++index) {
    const Operands operands = unified(to[index], from[index], sizes[index]);
    bool is_taken = CopyRoute(call, operands).suits_engine();
    if (is_taken && !is_idle) is_idle = is_idle_soon(call.stream(), sizes[index]);
    is_taken = is_taken && is_idle == true;
    lists[0].push_back(is_taken ? address_of(&ignored) : to[index]);
    lists[1].push_back(is_taken && operands.from.is_on_host() ? to[index] : from[index]);
    lists[2].push_back(is_taken ? 1 : sizes[index]);
  }
  for (size_t list = 0; count > 0 && list < lists.size(); ++list) call[list] = address_of(lists[list].data());
  int error = pass_copies(
      call, count, [&](size_t index) { return unified(lists[0][index], lists[1][index], lists[2][index]); });
  for (size_t index = 0; error == success && index < count; ++index) {
    const Operands operands = unified(to[index], from[index], sizes[index]);
    if (lists[0][index] == address_of(&ignored))
      error = copy_alone(call, operands);
    else
      count_passed(call, operands);
  }
  return error;
}

// (count, copies, ...)
int copy_3d_batch(Call& call) { return pass_3d(call, call.pointer<const Batched3D>(1), call[0]); }

int copy_3d_with_attributes(Call& call) { return pass_3d(call, call.pointer<const Batched3D>(0), 1); }

// (to, from, bytes, ...)
int copy_with_attributes(Call& call) {
  const CopyScope scope(call);
  const Operands operands = unified(call[0], call[1], call[2]);
  const int error = pass_copies(call, 1, [&](size_t) { return operands; });
  if (error == success) count_passed(call, operands);
  return error;
}

}  // namespace gpuvm::hooks::cuda

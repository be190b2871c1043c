// The functions that make one copy, and the launch of a graph's.
#include "hooks/cuda/copy_route.h"
#include "hooks/cuda/graph_copies.h"

namespace gpuvm::hooks::cuda {
namespace {

// CUDA_MEMCPY2D.
struct Copy2D {
  struct Side {
    size_t x, y;
    MemoryType type;
    const void* host;
    DeviceAddress device;
    void* array;
    size_t pitch;
  } from, to;
  size_t width, height;
};

int copy(Call& call, const Operands& operands) {
  const CopyScope scope(call);
  CopyRoute route(call, operands);
  if (!route.substitute()) {
    SettledCopies settled(call, SettledCopies::Ordinary::during_call);
    settled.add(operands);
    if (const int error = call.forward()) return error;
    settled.note_enqueued();
  }
  route.count();
  if (!call.names_stream()) SiteScope::note_end_of(call.stream());
  return success;
}

// (to, from, bytes, ...)
int copy_linear(Call& call, MemoryType to, MemoryType from) {
  return copy(call, operands_of(call[0], to, call[1], from, call[2]));
}

// The driver reads the description with its lock held.
template <class Description>
int copy_described(Call& call, Operands (*operands_in)(const Description&)) {
  const auto* const description = call.pointer<const Description>(0);
  if (!description) return call.forward();
  const Description own = *description;
  call[0] = address_of(&own);
  return copy(call, operands_in(own));
}

}  // namespace

int upload(Call& call) { return copy_linear(call, MemoryType::device, MemoryType::host); }
int download(Call& call) { return copy_linear(call, MemoryType::host, MemoryType::device); }
int copy_either_way(Call& call) { return copy_linear(call, MemoryType::unified, MemoryType::unified); }

// (array, offset, from, bytes, ...)
int upload_to_array(Call& call) {
  return copy(call, operands_of(0, MemoryType::array, call[2], MemoryType::host, call[3]));
}

// (to, array, offset, bytes, ...)
int download_from_array(Call& call) {
  return copy(call, operands_of(call[0], MemoryType::host, 0, MemoryType::array, call[3]));
}

int copy_2d(Call& call) {
  return copy_described<Copy2D>(call, [](const Copy2D& flat) {
    const auto side = [&](const Copy2D::Side& one) {
      return Copy3D::Side{.x = one.x,
                          .y = one.y,
                          .type = one.type,
                          .host = one.host,
                          .device = one.device,
                          .pitch = one.pitch,
                          .height = one.y + flat.height};
    };
    return operands_of({side(flat.from), side(flat.to), flat.width, flat.height, 1});
  });
}

int copy_3d(Call& call) { return copy_described<Copy3D>(call, operands_of); }

int copy_3d_between_peers(Call& call) {
  return copy_described<Copy3D>(call, [](const Copy3D& copy) {
    Operands operands = operands_of(copy);
    operands.is_plain = false;
    return operands;
  });
}

int launch_graph(Call& call) {
  const os::Vector<HostUse> uses = linked_arrays_in_graphs();
  if (uses.empty()) return call.forward();
  SettledCopies settled(call, SettledCopies::Ordinary::in_stream_order);
  for (const HostUse& use : uses) settled.add(use);
  const int error = call.forward();
  if (error == success) settled.note_enqueued();
  return error;
}

}  // namespace gpuvm::hooks::cuda

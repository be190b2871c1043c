#include "memory/array.h"

#include "device/transfer.h"

namespace gpuvm {

Replica* Array::replica_on(const Device& device) const {
  Replica** found = replicas.find_if([&](const Replica* replica) { return &replica->device() == &device; });
  return found ? *found : nullptr;
}

void Array::note_moved(size_t size) {
  costs.moved_bytes += size;
  if (!pin.whole) moved_unpinned += size;
}

void Pin::undo(size_t array_bytes) {
  while (!edges.empty()) device->unpin(edges.pop_back());
  if (!whole) return;
  device->unpin(whole);
  total_bytes -= array_bytes;
}

bool Array::upload(Replica& replica, size_t offset, Range host, bool pinned) {
  return replica.await(Range{offset, offset + host.size()}.clip({0, replica.buffer.size}), Access::write) &&
         transfer(replica.buffer, Direction::upload, offset, host, pinned);
}

bool Array::download(Replica& source, size_t offset, Range into, bool pinned) {
  return source.await({offset, offset + into.size()}, Access::read) &&
         transfer(source.buffer, Direction::download, offset, into, pinned);
}

}  // namespace gpuvm

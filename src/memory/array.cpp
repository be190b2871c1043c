#include "memory/array.h"

#include "device/transfer.h"

namespace gpuvm {

Replica* Array::replica_on(const Device& device) const {
  Replica** found = replicas.find_if([&](const Replica* replica) { return &replica->device() == &device; });
  return found ? *found : nullptr;
}

// A fetch has to move the pages too, unless they are pinned.
void Array::note_moved(Direction direction, size_t size) {
  costs.moved_bytes += size;
  if (!any_pin(pages())) moved_unpinned += direction == Direction::upload ? size : 2 * size;
}

void EdgePins::undo() {
  while (!handles.empty()) device->unpin(handles.pop_back());
  device = nullptr;
}

bool Array::upload(Replica& replica, size_t offset, Range host, Pinned pinned) {
  return replica.await(Range{offset, offset + host.size()}.clip({0, replica.buffer.size}), Access::write) &&
         transfer(replica.buffer, Direction::upload, offset, host, pinned);
}

bool Array::download(Replica& source, size_t offset, Range into, Pinned pinned) {
  return source.await({offset, offset + into.size()}, Access::read) &&
         transfer(source.buffer, Direction::download, offset, into, pinned);
}

}  // namespace gpuvm

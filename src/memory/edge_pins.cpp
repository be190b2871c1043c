#include "memory/edge_pins.h"

#include "memory/registry.h"

namespace gpuvm {
namespace {

constinit std::atomic<bool> ever_pinned = false;

}  // namespace

void pin_edges_if_hot(Array& array, Device& device) {
  constexpr unsigned often = 4;
  EdgePins& pins = array.edge_pins;
  if (pins.device || pins.was_overrun || array.bytes == array.pages() || ++pins.downloads < often ||
      !can_pin(device, os::page_size()))
    return;
  ever_pinned = true;
  pins.device = &device;
  for (const Range edge : array.bytes.around(array.pages()))
    if (void* pin = edge.empty() ? nullptr : device.pin(edge)) pins.handles.push_back(pin);
}

void unpin_edges_if_overrun(Range bytes) {
  const Range first_byte = bytes.clip(Range::of(bytes.data(), 1));
  const std::optional<ArrayEntry> entry = ever_pinned ? find_array(first_byte) : std::nullopt;
  if (!entry || entry->linked) return;
  const auto is_overrun = [&](Range edge) { return edge.contains(bytes.begin) && edge.end < bytes.end; };
  if (std::ranges::none_of(entry->bytes.around(entry->bytes.inner(os::page_size())), is_overrun)) return;
  if (const LockedArray array(first_byte); array) {
    array->edge_pins.undo();
    array->edge_pins.was_overrun = true;
  }
}

}  // namespace gpuvm

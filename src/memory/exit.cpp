#include "memory/exit.h"

#include <tuple>

#include "device/transfer.h"
#include "memory/device_cache.h"
#include "memory/finished.h"
#include "memory/idle.h"
#include "memory/release.h"
#include "os/mappings.h"
#include "os/sandbox.h"
#include "os/workers.h"

namespace gpuvm {
namespace {

// Touching a linked array is how a program waits for its kernel, and an exit handler may do so.
Fences sync_array(LockedArray& array) {
  fetch_finished(*array);
  if (array->linked) return array->unfinished_writers(array->pages());
  // No shadow is freed, which can wait for every kernel on the device.
  while (array->runs.all_host() && !array->replicas.empty())
    add_spare(take_replica(*array, *array->replicas.back()));
  return {};
}

void sync_arrays() {
  const FetchFor cause(Need::exit);
  const ShadowCaches devices_stay;
  os::Vector<EdgePins> edge_pins;
  Fences kernels;
  for_each_array(Range::everything(), [&](LockedArray& array) {
    for (const FenceRef& fence : sync_array(array)) kernels.push_back(fence);
    edge_pins.push_back(std::exchange(array->edge_pins, {}));
    if (!array->linked && array->replicas.empty()) array.remove();
    note_progress();
  });
  if (!kernels.empty()) {
    std::ignore = wait_for_all(kernels);
    for_each_array(Range::everything(), sync_array);
  }
  // Last and with no lock, as this too can wait for every kernel.
  for (EdgePins& pins : edge_pins) pins.undo(), note_progress();
  await_visits();
  await_sweep();
}

}  // namespace

void sync_for_exit() {
  if (in_forked_child || os::sandboxed) return;  // nothing is left, and a filter may forbid waking a worker
  end_sweeps();
  // A shared mapping outlasts the process, so somebody will read it.
  const FetchFor cause(Need::exit);
  for_each_entry(Range::everything(), [](const ArrayEntry& entry) {
    const auto mapping =
        entry.linked ? os::mapping_at(entry.bytes.begin + entry.bytes.size() / 2) : std::nullopt;
    if (mapping && mapping->shared) release(entry.bytes);
  });
  run_on_worker(Patience::while_it_progresses, sync_arrays);
  has_synced_for_exit = true;
}

}  // namespace gpuvm

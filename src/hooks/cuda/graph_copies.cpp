#include "hooks/cuda/graph_copies.h"

#include "device/cuda/linked_device.h"
#include "memory/provenance.h"
#include "memory/registry.h"

namespace gpuvm::hooks::cuda {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<HostUse>> uses;

bool is_in_graph(const HostUse& use) { return is_barred(use.bytes.outer(os::page_size())); }

void add(HostUse use) {
  exclude(use.bytes);
  if (!LinkedDevice::latest) return;
  const os::Locked locked(mutex);
  uses->erase_if([&](const HostUse& old) {
    return (old.bytes == use.bytes && old.access == use.access) || !is_in_graph(old);
  });
  uses->push_back(use);
}

}  // namespace

void leave_to_graph(const Operands& operands) {
  if (operands.from.is_on_host()) add({operands.from.layout.span(), Access::read});
  if (operands.to.is_on_host()) add({operands.to.layout.span(), Access::write});
}

os::Vector<HostUse> linked_arrays_in_graphs() {
  os::Vector<HostUse> linked;
  if (!linked_array_count) return linked;
  const os::Locked locked(mutex);
  for (const HostUse& use : *uses)
    if (any_linked_array(use.bytes) && is_in_graph(use)) linked.push_back(use);
  return linked;
}

}  // namespace gpuvm::hooks::cuda

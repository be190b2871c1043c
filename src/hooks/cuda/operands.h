// The two ends of a copy, whichever function describes them.
#pragma once

#include <optional>

#include "device/cuda/driver.h"
#include "device/host_layout.h"
#include "os/access.h"

namespace gpuvm::hooks::cuda {

using namespace gpuvm::cuda;

struct Operand {
  // Asks the driver, if the call leaves that open.
  bool is_on_host() const;

  MemoryType type;    // as the call has it
  HostLayout layout;  // none for a CUDA array
};

struct Operands {
  // Nothing for a copy within the host or within devices.
  std::optional<Direction> direction() const;

  // Calls `visit` with the bytes of each end that may be on the host, and the access.
  template <class Visit>
  void for_each_host_end(Visit visit) const {
    if (from.type != MemoryType::device) visit(from.layout.span(), Access::read);
    if (to.type != MemoryType::device) visit(to.layout.span(), Access::write);
  }

  Operand to, from;
  bool is_plain = true;  // else only the driver knows whether the description is valid
};

Operands operands_of(Address to, MemoryType to_type, Address from, MemoryType from_type, size_t bytes);
Operands operands_of(const Copy3D& copy);

// A graph copies at each launch, unseen.
void leave_to_graph(const Operands& operands);

}  // namespace gpuvm::hooks::cuda

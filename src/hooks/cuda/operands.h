// The two ends of a copy, whichever function describes them.
#pragma once

#include <optional>

#include "device/cuda/driver.h"
#include "device/host_layout.h"
#include "os/access.h"

namespace gpuvm::hooks::cuda {

using namespace gpuvm::cuda;

struct HostUse {
  Range bytes;
  Access access;
};

struct Operand {
  // Asks the driver, if the call leaves that open.
  bool is_on_host() const;

  MemoryType type;    // as the call has it
  HostLayout layout;  // none for a CUDA array
};

struct Operands {
  // Nothing for a copy within the host or within devices.
  std::optional<Direction> direction() const;

  Operand to, from;
  bool is_plain = true;  // else only the driver knows whether the description is valid
};

Operands operands_of(Address to, MemoryType to_type, Address from, MemoryType from_type, size_t bytes);
Operands operands_of(const Copy3D& copy);

}  // namespace gpuvm::hooks::cuda

// What an object's .eh_frame says of one instruction: where its caller's registers are. Reads the tables in
// place.
#pragma once

#include <array>
#include <optional>

#include "os/objects.h"

namespace gpuvm::os {

// As DWARF numbers them on x86-64.
inline constexpr unsigned stack_pointer_register = 7, instruction_register = 16, register_count = 17;

struct FrameRules {
  // A register of this frame's and an offset, whose sum is a value or the address of one.
  struct Rule {
    enum Kind : uint8_t { same, unknown, sum, stored_at_sum } kind = same;
    uint8_t base = 0;
    int32_t offset = 0;
  };
  static constexpr uint8_t frame_address = register_count;  // as a base: the caller's stack pointer

  std::array<Rule, register_count + 1> rules{};
  bool is_signal_frame = false;
};

std::optional<FrameRules> frame_rules_at(const Object& object, Address instruction);

}  // namespace gpuvm::os

// Finds system call instructions in x86-64 code.
#pragma once

#include <cstdint>
#include <span>

#include "os/objects.h"

namespace gpuvm::os {

// Whether its code holds a `syscall` or `int 0x80` instruction; yes if in doubt. It reads all the code, and the
// section headers in the object's file, but takes no lock and does not allocate.
bool makes_system_calls(const Object& object);

// The same for code that begins with an instruction.
bool holds_system_call(std::span<const uint8_t> code);

// Of the first instruction, and at least 1. That of an invalid or unfinished one means nothing.
size_t instruction_length(std::span<const uint8_t> code);

}  // namespace gpuvm::os

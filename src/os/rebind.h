#pragma once

#include "os/objects.h"

namespace gpuvm::os {

// Offers each of the object's references to `choose`, with its name and its value. That returns a new value, or
// 0. False if Linux refuses one. Callers take turns. A sanitizer takes some references for red zones.
template <class Choose>
[[gnu::no_sanitize("address", "thread")]] bool rebind(const Object& object, Choose choose) {
  const DynamicSymbols symbols = object.symbols();
  bool is_complete = true;
  for (const auto relocations : {symbols.data_relocations, symbols.call_relocations}) {
    for (const Elf64_Rela& relocation : relocations) {
      const Address slot = object.base + relocation.r_offset;
      if (!binds_address(relocation) || slot % sizeof slot) continue;
      if (const Address value =
              choose(symbols.name_of(symbols.target_of(relocation)), *reinterpret_cast<Address*>(slot)))
        is_complete &= object.overwrite(slot, value);
    }
  }
  return is_complete;
}

// Whether the name of its file begins so. Like is_same_name, it calls nothing.
inline bool is_named_like(const Object& object, const char* start) {
  const char* name = object.name;
  for (const char* letter = name; *letter; ++letter)
    if (*letter == '/') name = letter + 1;
  while (*start && *start == *name) ++start, ++name;
  return !*start;
}

}  // namespace gpuvm::os

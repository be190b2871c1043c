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

// Leads the library's functions with wanted names to hooks: the references that the loader has resolved, and
// its symbols, for those to come. `hook_for` takes a name and an address, and returns 0 if it has no hook left.
// False if any is left out. Callers take turns.
template <class Wanted, class HookFor>
bool redirect(const Object& library, Wanted is_wanted, HookFor hook_for) {
  const DynamicSymbols symbols = library.symbols();
  bool is_complete = true;
  for_each_object([&](const Object& object) {
    is_complete &= rebind(object, [&](const char* name, Address bound) -> Address {
      const bool is_its =
          library.segment_at(bound) && is_wanted(name) && symbols.find_at(reinterpret_cast<void*>(bound), name);
      return is_its ? hook_for(name, bound) : 0;
    });
  });
  for (const Elf64_Sym& symbol : symbols.all()) {
    if (!library.holds_function(symbol) || !is_wanted(symbols.name_of(symbol))) continue;
    const Address hook = hook_for(symbols.name_of(symbol), library.base + symbol.st_value);
    is_complete &= hook && library.overwrite(address_of(&symbol.st_value), hook - library.base);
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

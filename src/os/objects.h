// The executable and the libraries that are loaded.
#pragma once

#include <link.h>

#include <span>

#include "os/address_reuse.h"
#include "os/elf.h"
#include "os/range.h"

namespace gpuvm::os {

struct Object {
  Address base = 0;
  const char* name = "";                 // the loader's: empty for the executable
  std::span<const Elf64_Phdr> segments;  // empty if there is no such object

  bool is_library() const { return *name; }
  Range range_of(const Elf64_Phdr& segment) const {
    return {base + segment.p_vaddr, base + segment.p_vaddr + segment.p_memsz};
  }
  Range range_of(Elf64_Word type) const;  // of the first such segment
  const Elf64_Phdr* segment_at(Address address) const;
  // Not once the symbol leads to a hook.
  bool holds_function(const Elf64_Sym& symbol) const {
    return defines_function(symbol) && segment_at(base + symbol.st_value);
  }
  // Also where the loader has left the word read-only. False if Linux refuses. Callers take turns.
  bool overwrite(Address word, Address value) const;
  DynamicSymbols symbols() const { return {base, reinterpret_cast<Elf64_Dyn*>(range_of(PT_DYNAMIC).begin)}; }
};

// Takes no lock. glibc 2.34 has no such look-up, and there it finds only the executable.
Object object_at(Address address);

// The same, but in glibc 2.34 it takes the loader's lock to find libraries too.
Object wait_for_object_at(Address address);

// These take the loader's locks.

template <class Visit>
void for_each_object(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* opaque) {
        after_getting_addresses();
        (*static_cast<Visit*>(opaque))(
            Object{object->dlpi_addr, object->dlpi_name, {object->dlpi_phdr, object->dlpi_phnum}});
        before_giving_up_addresses();  // any thread may unload it now
        return 0;
      },
      &visit);
}

struct Census {
  uint64_t loads = 0, unloads = 0, objects = 0;
  static Census now();
};
uint64_t loads_so_far();  // without visiting every object
void wait_for_relocations();

// Visits at least the objects that came after that many loads, each fully relocated. Returns the number now.
template <class Visit>
uint64_t for_each_object_since(uint64_t loads, Visit visit) {
  for (;;) {
    const Census before = Census::now();
    if (before.loads == loads) return loads;
    wait_for_relocations();
    uint64_t index = 0;
    bool changed = false;
    for_each_object([&](const Object& object) {
      // The list holds still from the first visit on. New objects are at its end.
      if (const Census now = index == 0 ? Census::now() : before;
          now.loads != before.loads || now.unloads != before.unloads)
        changed = true;
      if (++index + before.loads - loads > before.objects && !changed) visit(object);
    });
    if (!changed) return before.loads;
  }
}

}  // namespace gpuvm::os

// The dynamic symbols of a loaded object, read in place. Nothing here locks, allocates or calls libc.
#pragma once

#include <link.h>

#include <span>

namespace gpuvm::os {

// strcmp, which does not work while a sanitizer starts.
inline bool is_same_name(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other)
    if (!*one) return true;
  return false;
}

inline bool defines_function(const Elf64_Sym& symbol) {
  return symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
}

// Whether the loader stores a symbol's address there.
inline bool binds_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

class DynamicSymbols {
 public:
  DynamicSymbols(Elf64_Addr base, const Elf64_Dyn* dynamic);
  explicit DynamicSymbols(const link_map& object) : DynamicSymbols(object.l_addr, object.l_ld) {}

  // The definition that a reference to this version binds to, or null. No version means the default one.
  const Elf64_Sym* find(const char* name, const char* version = nullptr) const;

  // Of all versions, default or not.
  const Elf64_Sym* find_newest(const char* name) const;
  const Elf64_Sym* find_at(const void* address, const char* name) const;

  // At least those that a look-up can find.
  std::span<const Elf64_Sym> all() const;

  // Whether it is linked with the library of this name.
  bool needs(const char* library) const;

  void* address_of(const Elf64_Sym* definition) const;
  const char* name_of(const Elf64_Sym& symbol) const { return strings_ + symbol.st_name; }
  bool has_version(const Elf64_Sym& symbol) const { return version_index(symbol) > VER_NDX_GLOBAL; }
  const char* version_of(const Elf64_Sym& definition) const;

  const Elf64_Sym& target_of(const Elf64_Rela& relocation) const {
    return symbols_[ELF64_R_SYM(relocation.r_info)];
  }
  std::span<const Elf64_Rela> data_relocations, call_relocations;

 private:
  template <class Visit>
  void for_each_definition(const char* name, Visit visit) const;
  unsigned version_index(const Elf64_Sym& symbol) const;

  Elf64_Addr base_;
  const Elf64_Dyn* dynamic_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const Elf64_Word *gnu_hash_ = nullptr, *hash_ = nullptr;
  const Elf64_Versym* versions_ = nullptr;
  const Elf64_Verdef* version_names_ = nullptr;
};

}  // namespace gpuvm::os

#include "os/elf.h"

namespace gpuvm::os {
namespace {

constexpr Elf64_Versym not_default = 0x8000;

template <class Item>
const Item* at_offset(const void* start, size_t bytes) {
  return reinterpret_cast<const Item*>(static_cast<const char*>(start) + bytes);
}

Elf64_Word gnu_hash_of(const char* name) {
  Elf64_Word hash = 5381;
  for (; *name; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

Elf64_Word hash_of(const char* name) {
  Elf64_Word hash = 0;
  for (; *name; ++name) {
    hash = (hash << 4) + static_cast<unsigned char>(*name);
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fff'ffff;
  }
  return hash;
}

}  // namespace

DynamicSymbols::DynamicSymbols(Elf64_Addr base, const Elf64_Dyn* dynamic) : base_(base), dynamic_(dynamic) {
  const Elf64_Rela *data = nullptr, *calls = nullptr;
  size_t data_bytes = 0, call_bytes = 0;
  for (; dynamic && dynamic->d_tag != DT_NULL; ++dynamic) {
    const Elf64_Addr value = dynamic->d_un.d_ptr;
    // The loader adds the base to only some of them.
    const auto point = [&]<class Table>(Table*& table) {
      table = reinterpret_cast<Table*>(value < base ? base + value : value);
    };
    switch (dynamic->d_tag) {
      case DT_SYMTAB: point(symbols_); break;
      case DT_STRTAB: point(strings_); break;
      case DT_GNU_HASH: point(gnu_hash_); break;
      case DT_HASH: point(hash_); break;
      case DT_VERSYM: point(versions_); break;
      case DT_VERDEF: point(version_names_); break;
      case DT_RELA: point(data); break;
      case DT_JMPREL: point(calls); break;
      case DT_RELASZ: data_bytes = value; break;
      case DT_PLTRELSZ: call_bytes = value; break;
      default: break;
    }
  }
  if (data) data_relocations = {data, data_bytes / sizeof *data};
  if (calls) call_relocations = {calls, call_bytes / sizeof *calls};
}

bool DynamicSymbols::needs(const char* library) const {
  for (const Elf64_Dyn* entry = dynamic_; entry && entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == DT_NEEDED && is_same_name(strings_ + entry->d_un.d_val, library)) return true;
  return false;
}

template <class Visit>
void DynamicSymbols::for_each_definition(const char* name, Visit visit) const {
  const auto consider = [&](const Elf64_Sym& symbol) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL &&
        is_same_name(name_of(symbol), name))
      visit(symbol);
  };
  if (gnu_hash_ && gnu_hash_[0] != 0) {
    const Elf64_Word bucket_count = gnu_hash_[0], first_hashed = gnu_hash_[1], filter_words = gnu_hash_[2];
    const auto* buckets = at_offset<Elf64_Word>(gnu_hash_ + 4, filter_words * sizeof(Elf64_Xword));
    const Elf64_Word hash = gnu_hash_of(name);
    for (Elf64_Word index = buckets[hash % bucket_count]; index != 0;) {
      const Elf64_Word entry = buckets[bucket_count + index - first_hashed];  // its low bit ends the chain
      if ((entry | 1) == (hash | 1)) consider(symbols_[index]);
      index = entry & 1 ? 0 : index + 1;
    }
  } else if (hash_ && hash_[0] != 0) {
    const Elf64_Word *buckets = hash_ + 2, *chains = buckets + hash_[0];
    for (Elf64_Word index = buckets[hash_of(name) % hash_[0]]; index != 0; index = chains[index])
      consider(symbols_[index]);
  }
}

const Elf64_Sym* DynamicSymbols::find(const char* name, const char* version) const {
  const Elf64_Sym* found = nullptr;
  for_each_definition(name, [&](const Elf64_Sym& symbol) {
    const char* own = version ? version_of(symbol) : nullptr;
    if (own ? is_same_name(own, version) : !versions_ || !(versions_[&symbol - symbols_] & not_default))
      found = &symbol;
  });
  return found;
}

const Elf64_Sym* DynamicSymbols::find_newest(const char* name) const {
  const Elf64_Sym* found = nullptr;
  for_each_definition(name, [&](const Elf64_Sym& symbol) {
    if (!found || version_index(symbol) > version_index(*found)) found = &symbol;
  });
  return found;
}

const Elf64_Sym* DynamicSymbols::find_at(const void* address, const char* name) const {
  const Elf64_Sym* found = nullptr;
  for_each_definition(name, [&](const Elf64_Sym& symbol) {
    if (address_of(&symbol) == address) found = &symbol;
  });
  return found;
}

std::span<const Elf64_Sym> DynamicSymbols::all() const {
  if (!gnu_hash_) return {symbols_, hash_ ? hash_[1] : 0};
  const Elf64_Word bucket_count = gnu_hash_[0], first_hashed = gnu_hash_[1], filter_words = gnu_hash_[2];
  const auto* buckets = at_offset<Elf64_Word>(gnu_hash_ + 4, filter_words * sizeof(Elf64_Xword));
  Elf64_Word last = 0;
  for (const Elf64_Word first : std::span(buckets, bucket_count)) last = first > last ? first : last;
  while (last && !(buckets[bucket_count + last - first_hashed] & 1)) ++last;
  return {symbols_, last + 1};
}

void* DynamicSymbols::address_of(const Elf64_Sym* definition) const {
  if (!definition) return nullptr;
  void* address = reinterpret_cast<void*>(base_ + definition->st_value);
  return ELF64_ST_TYPE(definition->st_info) == STT_GNU_IFUNC ? reinterpret_cast<void* (*)()>(address)()
                                                             : address;
}

unsigned DynamicSymbols::version_index(const Elf64_Sym& symbol) const {
  return versions_ ? versions_[&symbol - symbols_] & ~not_default : VER_NDX_GLOBAL;
}

const char* DynamicSymbols::version_of(const Elf64_Sym& definition) const {
  if (!has_version(definition)) return nullptr;
  for (const Elf64_Verdef* entry = version_names_; entry;
       entry = entry->vd_next ? at_offset<Elf64_Verdef>(entry, entry->vd_next) : nullptr)
    if (entry->vd_ndx == version_index(definition))
      return strings_ + at_offset<Elf64_Verdaux>(entry, entry->vd_aux)->vda_name;
  return nullptr;
}

}  // namespace gpuvm::os

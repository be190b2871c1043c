#include "os/symbols.h"

#include <atomic>

namespace gpuvm::os {
namespace {

constexpr char vdso_name[] = "linux-vdso.so.1";

const link_map& libc() {
  static constinit std::atomic<const link_map*> found;
  const link_map* object = found;
  if (object) return *object;
  for (object = _r_debug.r_map; !DynamicSymbols(*object).find("__libc_early_init");) object = object->l_next;
  found = object;
  return *object;
}

// In the order of a search, up to and including libc.
template <class Visit>
void for_each_early_object(Visit visit) {
  for (const link_map* object = _r_debug.r_map;; object = object->l_next) {
    if (!is_same_name(object->l_name, vdso_name)) visit(DynamicSymbols(*object), *object);
    if (object == &libc()) return;
  }
}

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;  // of this library

DynamicSymbols own_symbols() {
  return {__ehdr_start.e_type == ET_DYN ? reinterpret_cast<Elf64_Addr>(&__ehdr_start) : 0, _DYNAMIC};
}

bool is_own(const link_map& object) { return object.l_ld == _DYNAMIC; }
bool is_gpuvm(const DynamicSymbols& object) { return object.find("gpuvm_library_exists"); }

const char* guarded_version(const char* name, const char* version = nullptr) {
  if (version) return version;
  const DynamicSymbols own = own_symbols();
  const Elf64_Sym* guard = own.find_newest(name);
  return guard ? own.version_of(*guard) : nullptr;
}

void* find_in(const DynamicSymbols& object, const char* name, const char* version) {
  return object.address_of(object.find(name, version));
}

void* find_first(const char* name, const char* version) {
  void* found = nullptr;
  for_each_early_object([&](const DynamicSymbols& object, const link_map&) {
    if (!found) found = find_in(object, name, version);
  });
  return found;
}

}  // namespace

void* first_symbol(const char* name) { return find_first(name, guarded_version(name)); }

const link_map* provider_of(const char* name) {
  const link_map* found = nullptr;
  for_each_early_object([&](const DynamicSymbols& object, const link_map& map) {
    if (!found && object.find(name) && !is_gpuvm(object)) found = &map;
  });
  return found;
}

void* unversioned_symbol(const char* name) {
  void* found = find_first(name, nullptr);
  const DynamicSymbols in_libc(libc());
  void* oldest = find_in(in_libc, name, "GLIBC_2.2.5");
  return oldest && found == find_in(in_libc, name, nullptr) ? oldest : found;
}

void* next_symbol(const char* name, const char* version) {
  version = guarded_version(name, version);
  // If this library comes after libc, its guards get only its own calls, and those start from the top.
  void* found = nullptr;
  for_each_early_object([&](const DynamicSymbols& object, const link_map& map) {
    if (is_own(map))
      found = nullptr;
    else if (!found && !is_gpuvm(object))
      found = find_in(object, name, version);
  });
  return found;
}

void* libc_symbol(const char* name, const char* version) {
  return find_in(DynamicSymbols(libc()), name, guarded_version(name, version));
}

void* own_symbol(const char* name, const char* version) {
  return find_in(own_symbols(), name, guarded_version(name, version));
}

void* libc_symbol_at(const void* address, const char* name) {
  void* found = nullptr;
  for_each_early_object([&](const DynamicSymbols& object, const link_map& map) {
    if (&map != &libc() && (is_own(map) || !is_gpuvm(object))) return;
    if (const Elf64_Sym* definition = object.find_at(address, name))
      found = find_in(DynamicSymbols(libc()), name, object.version_of(*definition));
  });
  return found;
}

}  // namespace gpuvm::os

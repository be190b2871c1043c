#include "preload/loader/bindings.h"

#include "guard/symbols.h"
#include "os/symbols.h"

namespace gpuvm::preload {
namespace {

void bind(const os::Object& object, const os::DynamicSymbols& symbols, const Elf64_Rela& relocation,
          Scope scope) {
  if (!os::binds_address(relocation)) return;
  const Elf64_Sym& wanted = symbols.target_of(relocation);
  const char* name = symbols.name_of(wanted);
  if ((scope == Scope::global && symbols.has_version(wanted)) || (name[0] == '_' && name[1] == 'Z') ||
      !os::own_symbol(name))
    return;
  const Address slot = object.base + relocation.r_offset;
  const Elf64_Phdr* segment = object.segment_at(slot);
  if (!segment || !(segment->p_flags & PF_W) || slot % sizeof(void*) != 0) return;
  void* const bound = *reinterpret_cast<void**>(slot);
  const bool is_lazy =
      ELF64_R_TYPE(relocation.r_info) == R_X86_64_JUMP_SLOT && object.segment_at(address_of(bound));
  void* const target = scope == Scope::own_first ? bound : os::unversioned_symbol(name);
  if (void* guard = bound == target || is_lazy ? guard_for(target, name) : nullptr)
    object.overwrite(slot, address_of(guard));
}

}  // namespace

void* guard_for(void* address, const char* name) {
  void* function = address ? os::libc_symbol_at(address, name) : nullptr;
  return function ? guard::guarded_form(function, name) : nullptr;
}

void bind_to_guards(const os::Object& object, Scope scope) {
  const os::DynamicSymbols symbols = object.symbols();
  for (const Elf64_Rela& relocation : symbols.data_relocations) bind(object, symbols, relocation, scope);
  for (const Elf64_Rela& relocation : symbols.call_relocations) bind(object, symbols, relocation, scope);
}

}  // namespace gpuvm::preload

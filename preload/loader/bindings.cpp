#include "preload/loader/bindings.h"

#include "guard/symbols.h"
#include "os/symbols.h"

namespace gpuvm::preload {
namespace {

void bind(const os::Object& object, const os::DynamicSymbols& symbols, const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) return;
  const Elf64_Sym& wanted = symbols.target_of(relocation);
  const char* name = symbols.name_of(wanted);
  if (symbols.has_version(wanted) || (name[0] == '_' && name[1] == 'Z')) return;
  void* target = os::own_symbol(name) ? os::unversioned_symbol(name) : nullptr;
  void* guard = guard_for(target, name);
  const Address slot = object.base + relocation.r_offset;
  const Elf64_Phdr* segment = guard ? object.segment_at(slot) : nullptr;
  if (!segment || !(segment->p_flags & PF_W) || slot % sizeof guard != 0) return;
  const void* bound = *reinterpret_cast<void**>(slot);
  const bool is_lazy = type == R_X86_64_JUMP_SLOT && object.segment_at(address_of(bound));
  if (bound == target || is_lazy) object.overwrite(slot, address_of(guard));
}

}  // namespace

void* guard_for(void* address, const char* name) {
  void* function = address ? os::libc_symbol_at(address, name) : nullptr;
  return function ? guard::guarded_form(function, name) : nullptr;
}

void bind_to_guards(const os::Object& object) {
  const os::DynamicSymbols symbols = object.symbols();
  for (const Elf64_Rela& relocation : symbols.data_relocations) bind(object, symbols, relocation);
  for (const Elf64_Rela& relocation : symbols.call_relocations) bind(object, symbols, relocation);
}

}  // namespace gpuvm::preload

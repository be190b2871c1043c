#include "os/objects.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <atomic>

#include "os/pages.h"
#include "os/symbols.h"
#include "os/syscall.h"

namespace gpuvm::os {
namespace {

// _dl_find_object and its result, which older headers lack.
struct Found {
  uint64_t flags;
  Address begin, end;
  const link_map* map;
  uint64_t rest[8];
};
using Finder = int (*)(Address, Found*);

Finder finder() {
  static constinit std::atomic<Finder> found;
  if (!found) found = reinterpret_cast<Finder>(libc_symbol("_dl_find_object"));
  return found;
}

Object executable() {
  return {_r_debug.r_map->l_addr, "", {reinterpret_cast<Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)}};
}

// Linkers put the headers at the start of a library's first page.
Object library_at(Address begin, const link_map& map) {
  after_getting_addresses();
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(begin);
  for (size_t index = 0; index < SELFMAG; ++index)
    if (header.e_ident[index] != static_cast<unsigned char>(ELFMAG[index])) return {};
  if (header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr) > page_size()) return {};
  return {map.l_addr, map.l_name, {reinterpret_cast<Elf64_Phdr*>(begin + header.e_phoff), header.e_phnum}};
}

}  // namespace

Range Object::range_of(Elf64_Word type) const {
  for (const Elf64_Phdr& segment : segments)
    if (segment.p_type == type) return range_of(segment);
  return {};
}

const Elf64_Phdr* Object::segment_at(Address address) const {
  for (const Elf64_Phdr& segment : segments)
    if (segment.p_type == PT_LOAD && range_of(segment).contains(address)) return &segment;
  return nullptr;
}

bool Object::overwrite(Address word, Address value) const {
  const Elf64_Phdr* const segment = segment_at(word);
  if (!segment || word % sizeof value != 0) return false;
  // The loader leaves the last, partial page of RELRO writable.
  const Range relro = range_of(PT_GNU_RELRO);
  const Address page = align_down(word, page_size());
  const bool sealed = !(segment->p_flags & PF_W) || (page >= align_down(relro.begin, page_size()) &&
                                                     page < align_down(relro.end, page_size()));
  const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  if (sealed && sys(SYS_mprotect, page, page_size(), protection | PROT_WRITE) != 0) return false;
  std::atomic_ref(*reinterpret_cast<Address*>(word)) = value;
  if (sealed) sys(SYS_mprotect, page, page_size(), protection);
  return true;
}

Object object_at(Address address) {
  if (const Object program = executable(); program.segment_at(address)) return program;
  Found found{};
  if (!finder() || finder()(address, &found) != 0 || found.map == _r_debug.r_map) return {};
  return library_at(found.begin, *found.map);
}

Object wait_for_object_at(Address address) {
  const Object object = object_at(address);
  if (finder() || !object.segments.empty()) return object;
  Dl_info found;
  void* map = nullptr;
  if (!dladdr1(reinterpret_cast<void*>(address), &found, &map, RTLD_DL_LINKMAP)) return {};
  return library_at(address_of(found.dli_fbase), *static_cast<link_map*>(map));
}

Census Census::now() {
  Census census;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* opaque) {
        auto& sum = *static_cast<Census*>(opaque);
        sum = {object->dlpi_adds, object->dlpi_subs, sum.objects + 1};
        return 0;
      },
      &census);
  return census;
}

uint64_t loads_so_far() {
  uint64_t loads = 0;
  dl_iterate_phdr([](dl_phdr_info* object, size_t,
                     void* count) { return *static_cast<uint64_t*>(count) = object->dlpi_adds, 1; },
                  &loads);
  return loads;
}

// dladdr takes the lock that a dlopen holds throughout.
void wait_for_relocations() {
  Dl_info unused;
  dladdr(nullptr, &unused);
}

}  // namespace gpuvm::os

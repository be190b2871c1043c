#include "preload/allocator/takeover.h"

#include <sys/mman.h>

#include <cstdlib>
#include <string_view>

#include "guard/heap.h"
#include "memory/provenance.h"
#include "memory/ranges_in_use.h"
#include "memory/registry.h"
#include "os/objects.h"
#include "os/symbols.h"
#include "preload/allocator/stand_ins.h"

namespace gpuvm::preload {
namespace {

constinit const char* problem = nullptr;
constinit bool has_taken_over = false;

std::string_view file_name(const link_map& object) {
  std::string_view path = object.l_name;
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

// By name, not by exports: a library with an allocator linked into it calls that directly.
bool is_allocator(const link_map& object) {
  const std::string_view file = file_name(object);
  return file.starts_with("libjemalloc") || file.starts_with("libtcmalloc") ||
         file.starts_with("libmimalloc") || file.starts_with("libtbbmalloc_proxy");
}

os::Object object_of(const link_map& map) { return os::wait_for_object_at(address_of(map.l_ld)); }

template <class Visit>
void for_each_relocation(const os::DynamicSymbols& symbols, Visit visit) {
  for (const Elf64_Rela& relocation : symbols.data_relocations) visit(relocation);
  for (const Elf64_Rela& relocation : symbols.call_relocations) visit(relocation);
}

using Protect = int (*)(void*, size_t, int);
constinit Protect next_mprotect = nullptr;

// mimalloc rounds a commit outwards, over its live blocks. Those that hold arrays are committed already.
int commit_around_arrays(void* first, size_t bytes, int protection) {
  Range left = Range::of(first, bytes);
  if (!runtime_in_use || !(protection & PROT_WRITE) || left.empty())
    return next_mprotect(first, bytes, protection);
  RangesInUse no_new_protection;
  no_new_protection.add(left, Access::write);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  int result = 0;
  const auto commit_up_to = [&](Address end) {
    if (end > left.begin && result == 0) result = next_mprotect(left.data(), end - left.begin, protection);
  };
  for_each_entry(left, [&](const ArrayEntry& entry) {
    const Range pages = entry.bytes.inner(os::page_size()).clip(left.outer(os::page_size()));
    if (!pages.empty()) commit_up_to(pages.begin), left.begin = pages.end;
  });
  commit_up_to(left.end);
  return result;
}

class Takeover {
 public:
  // TBB's proxy leaves the work to a second library.
  explicit Takeover(const link_map& allocator) : libraries_{object_of(allocator)} {
    if (!file_name(allocator).starts_with("libtbb")) return;
    for (const link_map* map = _r_debug.r_map; map && count_ == 1; map = map->l_next)
      if (os::DynamicSymbols(*map).find("scalable_malloc")) libraries_[count_++] = object_of(*map);
  }

  bool run() {
    if (!is_possible() || !stand_ins_.choose(libraries())) return false;
    for (const os::Object& library : libraries()) hide_mappings(library), redirect_exports(library);
    os::for_each_object([&](const os::Object& object) {
      if (!is_inside(object.range_of(PT_DYNAMIC).begin)) redirect_references(object);
    });
    forget_anonymous(known_addresses);  // the loader may have made it map some already
    return is_complete_;
  }

 private:
  static constexpr const char* mapping_calls[] = {"mmap",     "mmap64",  "munmap", "mremap",
                                                  "mprotect", "madvise", "sbrk"};

  std::span<const os::Object> libraries() const { return {libraries_, count_}; }

  bool is_inside(Address address) const {
    return std::ranges::any_of(libraries(), [&](const os::Object& one) { return one.segment_at(address); });
  }

  // A wrapper in front of gpuvm's mapping calls would lose sight of the allocator's.
  bool is_possible() const {
    return std::ranges::all_of(mapping_calls, [&](const char* name) {
      const void* first = os::first_symbol(name);
      return first == os::own_symbol(name) || is_inside(address_of(first));
    });
  }

  void overwrite(const os::Object& object, Address slot, Address value) {
    if (!object.overwrite(slot, value)) is_complete_ = false;
  }

  // As with libc's allocator, the guards see blocks and not the mappings around them. Those also hold the
  // driver's memory, and are changed under locks that a worker needs. tcmalloc's own mmap and sbrk lead to
  // guards.
  void hide_mappings(const os::Object& library) {
    const os::DynamicSymbols symbols = library.symbols();
    for_each_relocation(symbols, [&](const Elf64_Rela& relocation) {
      const char* wanted = symbols.name_of(symbols.target_of(relocation));
      for (const char* name : mapping_calls) {
        if (!os::is_same_name(name, wanted)) continue;
        void* next = os::next_symbol(name);
        if (is_inside(address_of(next))) next = os::libc_symbol(name);
        if (os::is_same_name(name, "mprotect")) {
          next_mprotect = reinterpret_cast<Protect>(next);
          next = reinterpret_cast<void*>(commit_around_arrays);
        }
        overwrite(library, library.base + relocation.r_offset, address_of(next));
      }
    });
  }

  // For all that the loader has yet to look up: lazy calls, later libraries and dlsym.
  void redirect_exports(const os::Object& library) {
    for (const Elf64_Sym& symbol : library.symbols().all())
      if (const Address guard =
              os::defines_function(symbol) ? stand_ins_.of(library.base + symbol.st_value) : 0)
        overwrite(library, address_of(&symbol.st_value), guard - library.base);
  }

  // An executable has its own copy of a library's variable, such as libxml2's xmlFree.
  void redirect_references(const os::Object& object) {
    const os::DynamicSymbols symbols = object.symbols();
    for_each_relocation(symbols, [&](const Elf64_Rela& relocation) {
      const bool is_address = os::binds_address(relocation);
      if (!is_address && ELF64_R_TYPE(relocation.r_info) != R_X86_64_COPY) return;
      const Address begin = object.base + relocation.r_offset;
      const Address end = begin + (is_address ? sizeof(Address) : symbols.target_of(relocation).st_size);
      for (Address slot = begin; slot + sizeof(Address) <= end; slot += sizeof(Address)) {
        Address bound;
        __builtin_memcpy(&bound, guard::as_pointer(slot), sizeof bound);
        if (const Address guard = stand_ins_.of(bound)) overwrite(object, slot, guard);
      }
    });
  }

  os::Object libraries_[2];
  size_t count_ = 1;
  StandIns stand_ins_;
  bool is_complete_ = true;
};

}  // namespace

void take_over_allocator() {
  static constinit bool has_looked = false;
  if (has_looked) return;
  has_looked = true;
  const link_map* loaded = _r_debug.r_map;
  while (loaded && !is_allocator(*loaded)) loaded = loaded->l_next;
  if (!loaded) return;
  const link_map& provider = *os::provider_of("malloc");
  if (os::DynamicSymbols(provider).find("__libc_early_init")) return;  // it is loaded, but replaces nothing
  if (!is_allocator(provider))
    problem = "the program's allocator hides behind a wrapper of malloc";
  else if (file_name(provider).find("debug") != std::string_view::npos)
    problem = "the program's allocator is a debugging one";  // which tells malloc's blocks from those of new
  else if (!(has_taken_over = Takeover(provider).run()))
    problem = "the program's allocator hides its functions from gpuvm";
}

const char* takeover_problem() {
  const char* file = has_taken_over ? getenv("TCMALLOC_MEMFS_MALLOC_PATH") : nullptr;
  return file && *file && os::first_symbol("tc_malloc") ? "the program's allocator keeps its heap in a file"
                                                        : problem;
}

}  // namespace gpuvm::preload

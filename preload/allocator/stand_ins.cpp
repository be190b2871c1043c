#include "preload/allocator/stand_ins.h"

#include <string_view>
#include <utility>

#include "guard/heap.h"
#include "memory/release.h"
#include "memory/step_down.h"
#include "signals/postpone.h"

namespace gpuvm::preload {
namespace {

using namespace guard;
using namespace guard::heap;

constinit Symbol real_malloc{}, real_memalign{}, real_free{};

template <class... Words>
Word forward(const Symbol& real, Words... arguments) {
  return reinterpret_cast<Word (*)(Words...)>(real.known())(arguments...);
}

// When the allocator calls itself, the outer guard has done the work.
bool can_ignore(Request request) {
  return (!runtime_in_use && !is_large(request.bytes)) || InAllocator::active();
}

template <auto guard>
Word allocates(Symbol& real, Word a, Word b, Word c, Request request) {
  return can_ignore(request) ? forward(real, a, b, c) : guard(a, b, c, real, request);
}

// The real operator runs the program's new_handler and throws, which must happen outside any guard. So it gets
// only the calls that fail. These allocators delete what malloc returns.
Word constructs(Symbol& real, Word a, Word b, Word c, Request request) {
  if (can_ignore(request)) return forward(real, a, b, c);
  const Word block = request.alignment == 1 ? allocate(request.bytes, 0, 0, real_malloc, request)
                                            : allocate(b, request.bytes, 0, real_memalign, request);
  return block ? block : forward(real, a, b, c);
}

// A block of the pool is larger than its owner believes, so the allocator must not be told a size.
Word frees(Symbol& real, Word block, Word b, Word c) {
  if (heap_blocks.may_start_at(block) || linked_array_count != 0)
    return deallocate(block, 0, 0, real_free, {0});
  return can_ignore({0}) ? forward(real, block, b, c) : inspect(block, b, c, real, {0});
}

Word resizes(Symbol& real, Word block, Word b, Word c, size_t bytes) {
  const bool matters = runtime_in_use || is_large(bytes) || heap_blocks.may_start_at(block);
  return matters ? resize(block, b, c, real, {bytes}) : forward(real, block, b, c);
}

// Whatever happens to the block next, gpuvm has no part in it.
Range give_up(Word block) {
  const Range recorded = heap_blocks.erase(block);
  if (!recorded.empty() && runtime_in_use) release(recorded);
  return recorded;
}

Word resizes_in_place(Symbol& real, Word block, Word bytes, Word extra, Word flags) {
  const bool was_recorded = !give_up(block).empty();
  const Word usable = runtime_in_use ? (InAllocator(), forward(real, block, bytes, extra, flags))
                                     : forward(real, block, bytes, extra, flags);
  if (was_recorded && is_large(usable)) heap_blocks.insert(bytes_at(block, usable));
  return usable;
}

// Such a heap may be destroyed with all its blocks, or lie in memory of any kind.
void notice_own_heap() {
  step_down(Level::staged, "the program gives its allocator a heap of its own",
            "Leave malloc with the allocator's default heap.");
}

void notice_control(Word name) {
  const std::string_view text = name ? as_pointer<char>(name) : "";
  if (text.find("create") != text.npos || text.ends_with("extent_hooks")) notice_own_heap();
}

// Any other function whose name says that it may free or move a block. One for a given heap takes that first.
struct Unknown {
  Symbol real;
  bool takes_heap;
};
constinit std::array<Unknown, 64> unknowns{};

[[gnu::noinline]] const Symbol& before_unknown(size_t index, Word a, Word b) {
  give_up(unknowns[index].takes_heap ? b : a);
  return unknowns[index].real;
}

template <size_t index>
Word unknown(Word a, Word b, Word c, Word d, Word e, Word f) {
  return forward(before_unknown(index, a, b), a, b, c, d, e, f);
}

template <size_t... indices>
auto unknown_at(size_t index, std::index_sequence<indices...>) {
  decltype(&unknown<0>) found = nullptr;
  ((found = index == indices ? unknown<indices> : found), ...);
  return found;
}

bool may_release(std::string_view name) {
  if (name.starts_with("_Z")) return name.starts_with("_Zdl") || name.starts_with("_Zda");
  const auto has = [&](const char* word) { return name.find(word) != name.npos; };
  return has("free") || has("realloc") || has("recalloc") || has("rezalloc") || has("dalloc") ||
         has("tc_delete");
}

}  // namespace

// A row calls the arguments a to f. A table of addresses would have every process relocate it.
#define ROW_WITH(name, real, ...)                                                                            \
  add(name, real,                                                                                            \
      []([[maybe_unused]] Word a, [[maybe_unused]] Word b, [[maybe_unused]] Word c, [[maybe_unused]] Word d, \
         [[maybe_unused]] Word e, [[maybe_unused]] Word f) -> Word { return __VA_ARGS__; })
#define ROW(name, ...)                  \
  {                                     \
    static constinit Symbol real{};     \
    ROW_WITH(#name, real, __VA_ARGS__); \
  }                                     \
  static_assert(true)
#define ALLOCATES(name, ...) ROW(name, allocates<allocate>(real, a, b, c, __VA_ARGS__))
#define ALLOCATES_INTO(name) ROW(name, allocates<allocate_into>(real, a, b, c, aligned(b, c)))
#define CONSTRUCTS(name, ...) ROW(name, constructs(real, a, b, c, __VA_ARGS__))
#define FREES(name) ROW(name, frees(real, a, b, c))
#define RESIZES(name, bytes) ROW(name, resizes(real, a, b, c, bytes))
#define AFTER(name, action) ROW(name, (action, forward(real, a, b, c, d, e, f)))

// An alias needs no row, and tcmalloc's tc_ names are such. What an unlisted function allocates is not tracked.
void StandIns::add_known() {
  ROW_WITH("malloc", real_malloc, allocates<allocate>(real_malloc, a, b, c, {a}));
  ROW_WITH("memalign", real_memalign, allocates<allocate>(real_memalign, a, b, c, aligned(a, b)));
  ROW_WITH("free", real_free, frees(real_free, a, b, c));
  ALLOCATES(calloc, zeroed(a, b));
  ALLOCATES(aligned_alloc, aligned(a, b));
  ALLOCATES(valloc, {a});
  ALLOCATES(pvalloc, {a});
  ALLOCATES_INTO(posix_memalign);
  RESIZES(realloc, b);
  RESIZES(reallocarray, product(b, c));
  FREES(free_sized);
  FREES(free_aligned_sized);

  CONSTRUCTS(_Znwm, {a});
  CONSTRUCTS(_Znam, {a});
  CONSTRUCTS(_ZnwmRKSt9nothrow_t, {a});
  CONSTRUCTS(_ZnamRKSt9nothrow_t, {a});
  CONSTRUCTS(_ZnwmSt11align_val_t, aligned(b, a));
  CONSTRUCTS(_ZnamSt11align_val_t, aligned(b, a));
  CONSTRUCTS(_ZnwmSt11align_val_tRKSt9nothrow_t, aligned(b, a));
  CONSTRUCTS(_ZnamSt11align_val_tRKSt9nothrow_t, aligned(b, a));
  FREES(_ZdlPv);
  FREES(_ZdaPv);
  FREES(_ZdlPvm);
  FREES(_ZdaPvm);
  FREES(_ZdlPvRKSt9nothrow_t);
  FREES(_ZdaPvRKSt9nothrow_t);
  FREES(_ZdlPvSt11align_val_t);
  FREES(_ZdaPvSt11align_val_t);
  FREES(_ZdlPvmSt11align_val_t);
  FREES(_ZdaPvmSt11align_val_t);
  FREES(_ZdlPvSt11align_val_tRKSt9nothrow_t);
  FREES(_ZdaPvSt11align_val_tRKSt9nothrow_t);

  ALLOCATES(mallocx, unpooled(a));
  RESIZES(rallocx, b);
  ROW(xallocx, resizes_in_place(real, a, b, c, d));
  FREES(dallocx);
  FREES(sdallocx);
  AFTER(mallctl, notice_control(a));
  AFTER(mallctlnametomib, notice_control(a));

  ALLOCATES(tc_malloc_skip_new_handler, {a});
  FREES(tc_free_sized);

  ALLOCATES(mi_malloc, {a});
  ALLOCATES(mi_calloc, zeroed(a, b));
  ALLOCATES(mi_zalloc, zeroed(a, 1));
  ALLOCATES(mi_mallocn, {product(a, b)});
  ALLOCATES(mi_malloc_aligned, aligned(b, a));
  CONSTRUCTS(mi_new, {a});
  CONSTRUCTS(mi_new_n, {product(a, b)});
  CONSTRUCTS(mi_new_aligned, aligned(b, a));
  RESIZES(mi_realloc, b);
  FREES(mi_free);
  FREES(mi_free_size);
  FREES(mi_free_aligned);
  FREES(mi_free_size_aligned);
  AFTER(reallocarr, give_up(a ? *as_pointer<Word>(a) : 0));
  AFTER(mi_reallocarr, give_up(a ? *as_pointer<Word>(a) : 0));
  AFTER(mi_heap_set_default, notice_own_heap());
  AFTER(mi_manage_os_memory, notice_own_heap());

  ALLOCATES(scalable_malloc, {a});
  ALLOCATES(scalable_calloc, zeroed(a, b));
  ALLOCATES(scalable_aligned_malloc, aligned(b, a));
  ALLOCATES_INTO(scalable_posix_memalign);
  RESIZES(scalable_realloc, b);
  RESIZES(scalable_aligned_realloc, b);
  FREES(scalable_free);
  FREES(scalable_aligned_free);
}

bool StandIns::add_unknown(const os::Object& library) {
  const os::DynamicSymbols symbols = library.symbols();
  for (const Elf64_Sym& symbol : symbols.all()) {
    const std::string_view name = symbols.name_of(symbol);
    if (symbol.st_shndx == SHN_UNDEF || !may_release(name)) continue;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC) return false;
    if (!os::defines_function(symbol) || of(library.base + symbol.st_value)) continue;
    if (unknown_count_ == unknowns.size() || count_ == pairs_.size()) return false;
    Unknown& entry = unknowns[unknown_count_];
    entry.takes_heap = name.find("heap_") != name.npos;
    add(symbols.name_of(symbol), entry.real,
        unknown_at(unknown_count_++, std::make_index_sequence<unknowns.size()>()));
  }
  return true;
}

Function StandIns::find(const char* name) const {
  for (const os::Object& library : libraries_)
    if (const Elf64_Sym* symbol = library.symbols().find(name); symbol && os::defines_function(*symbol))
      return reinterpret_cast<Function>(library.base + symbol->st_value);
  return nullptr;
}

void StandIns::add(const char* name, Symbol& real, Guard guard) {
  const auto function = reinterpret_cast<Address>(find(name));
  real.name = name;
  real.address = reinterpret_cast<Function>(function);
  if (!function || of(function)) return;
  pairs_[count_++] = {function, reinterpret_cast<Address>(guard)};
  hull_ = hull_.hull({function, function + 1});
}

bool StandIns::choose(std::span<const os::Object> libraries) {
  libraries_ = libraries;
  add_known();
  const Function usable_size = find("malloc_usable_size");
  if (!real_malloc.known() || !real_memalign.known() || !real_free.known() || !usable_size) return false;
  if (!std::ranges::all_of(libraries, [&](const os::Object& library) { return add_unknown(library); }))
    return false;
  adopt_allocator(real_memalign.known(), real_free.known(), usable_size);
  return true;
}

Address StandIns::of(Address function) const {
  if (!hull_.contains(function)) return 0;
  for (const Pair& pair : std::span(pairs_.data(), count_))
    if (pair.function == function) return pair.guard;
  return 0;
}

}  // namespace gpuvm::preload

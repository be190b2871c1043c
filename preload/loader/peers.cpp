// The functions are hooked in their library's symbol table. Exports would make a program believe that MPI is
// there when it is not, and would stand in the way of profilers that wrap it.
#include "preload/loader/peers.h"

#include <array>
#include <cstring>
#include <utility>

#include "guard/call.h"
#include "memory/step_down.h"
#include "os/launcher.h"
#include "os/rebind.h"
#include "os/symbols.h"

namespace gpuvm::preload {
namespace {

using guard::Word;

enum class Effect : uint8_t { starts_mpi, adds_peers, opens_transport };

struct Entry {
  const char* name;
  Effect effect;
  const char* cause;
};

constexpr const char* in_job = "other MPI processes may read this one's memory";

// Each of MPI's also goes by its name without the P.
constexpr Entry entries[] = {
    {"PMPI_Init", Effect::starts_mpi, in_job},
    {"PMPI_Init_thread", Effect::starts_mpi, in_job},
    {"PMPI_Session_init", Effect::starts_mpi, in_job},
    {"PMPI_Comm_spawn", Effect::adds_peers, in_job},
    {"PMPI_Comm_spawn_multiple", Effect::adds_peers, in_job},
    {"PMPI_Comm_accept", Effect::adds_peers, in_job},
    {"PMPI_Comm_connect", Effect::adds_peers, in_job},
    {"PMPI_Comm_join", Effect::adds_peers, in_job},
    {"ucp_init_version", Effect::opens_transport, "other processes may read this one's memory through UCX"},
    {"uct_md_open", Effect::opens_transport, "other processes may read this one's memory through UCX"},
    {"fi_fabric", Effect::opens_transport, "other processes may read this one's memory through libfabric"},
    {"psm2_ep_open", Effect::opens_transport, "other processes may read this one's memory through PSM2"},
};

struct Hook {
  const Entry* entry;
  Address real;
};

// The loader's lock guards additions.
constexpr size_t most_hooks = 64;
constinit std::array<Hook, most_hooks> hooks{};

// Stepping down again would cost the pool its blocks.
void step_down_for(const Entry& entry) {
  static constinit std::atomic<bool> is_done = false;
  if (!is_done) step_down(Level::pinned, entry.cause, "To have copies removed, link gpuvm instead.");
  is_done = true;
}

// NCCL's plug-ins send only device memory and buffers of their own.
bool is_nccl(const void* caller) { return os::is_named_like(os::object_at(address_of(caller)), "libnccl"); }

bool brings_peers(Effect effect, const void* caller) {
  switch (effect) {
    case Effect::starts_mpi: return os::placement().has_mpi_peers;
    case Effect::opens_transport: return !os::opens_known_transport && !is_nccl(caller);
    case Effect::adds_peers: break;
  }
  return true;
}

// MPI_Comm_spawn_multiple has the most arguments.
using Arguments = std::array<Word, 9>;

[[gnu::noinline]] Word enter(const Hook& hook, const Arguments& arguments, const void* caller) {
  if (brings_peers(hook.entry->effect, caller)) step_down_for(*hook.entry);
  const bool before = std::exchange(os::opens_known_transport, true);
  const auto [a, b, c, d, e, f, g, h, i] = arguments;
  const Word result = reinterpret_cast<guard::Function>(hook.real)(a, b, c, d, e, f, g, h, i);
  os::opens_known_transport = before;
  return result;
}

template <size_t index>
Word stub(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i) {
  return enter(hooks[index], {a, b, c, d, e, f, g, h, i}, __builtin_return_address(0));
}

constexpr auto stubs = []<size_t... index>(std::index_sequence<index...>) { return std::array{stub<index>...}; }
(std::make_index_sequence<most_hooks>());

Address stub_at(size_t index) { return reinterpret_cast<Address>(stubs[index]); }

bool is_stub(Address address) {
  for (size_t index = 0; index < most_hooks; ++index)
    if (stub_at(index) == address) return true;
  return false;
}

// 0 if there is no room.
Address stub_for(const Entry& entry, Address real) {
  for (size_t index = 0; index < most_hooks; ++index) {
    if (!hooks[index].entry) hooks[index] = {&entry, real};
    if (hooks[index].entry == &entry && hooks[index].real == real) return stub_at(index);
  }
  return 0;
}

const char* other_name(const Entry& entry) { return entry.name + (entry.effect != Effect::opens_transport); }

bool is_name_of(const Entry& entry, const char* name) {
  return os::is_same_name(entry.name, name) || os::is_same_name(other_name(entry), name);
}

// Of all versions.
template <class Visit>
void for_each_unhooked(const os::Object& object, Visit visit) {
  if (object.range_of(PT_DYNAMIC).empty()) return;
  const os::DynamicSymbols symbols = object.symbols();
  for (const Entry& entry : entries) {
    if (!symbols.find(entry.name) && !symbols.find(other_name(entry))) continue;
    for (const Elf64_Sym& symbol : symbols.all())
      if (symbol.st_shndx != SHN_UNDEF && is_name_of(entry, symbols.name_of(symbol)) &&
          !is_stub(object.base + symbol.st_value))
        visit(entry, symbol);
  }
}

void give_up_watching(const Entry& entry) {
  if (entry.effect == Effect::opens_transport || os::placement().has_mpi_peers) step_down_for(entry);
}

// For the references that the loader has resolved already.
void rebind_to_stubs(const os::Object& object) {
  const Entry* latest = nullptr;
  const bool is_complete = os::rebind(object, [&](const char* name, Address bound) -> Address {
    for (size_t index = 0; index < most_hooks && hooks[index].entry; ++index)
      if (hooks[index].real == bound && is_name_of(*hooks[index].entry, name))
        return latest = hooks[index].entry, stub_at(index);
    return 0;
  });
  if (!is_complete) give_up_watching(*latest);
}

// Its turn may be yet to come, if a constructor of one of its dependencies has loaded something.
bool announces_itself(const os::Object& object) {
  const Address own = address_of(os::own_symbol("__gmon_start__"));
  bool is_bound = false;
  os::rebind(object, [&](const char*, Address bound) { return is_bound |= bound == own, Address{0}; });
  return is_bound && object.is_library();
}

// No call of such an MPI can be hooked, and its symbols may be stripped. Its own texts show it: Open MPI's, and
// those of MPICH and its descendants.
bool holds_mpi(const os::Object& program) {
  if (os::first_symbol("PMPI_Init") && !program.symbols().find("PMPI_Init")) return false;  // saves the search
  for (const Elf64_Phdr& segment : program.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    for (const std::string_view mark : {"ompi_mpi_init", "MPIR_CVAR_"})
      if (memmem(program.range_of(segment).data(), segment.p_filesz, mark.data(), mark.size())) return true;
  }
  return false;
}

}  // namespace

// The executable's own calls go through no table.
void watch_for_peers(const os::Object& library) {
  if (!library.is_library()) return;
  bool any = false;
  for_each_unhooked(library, [&](const Entry& entry, const Elf64_Sym& symbol) {
    const bool is_plain = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC;
    const Address hook = is_plain ? stub_for(entry, library.base + symbol.st_value) : 0;
    if (hook && library.overwrite(address_of(&symbol.st_value), hook - library.base))
      any = true;
    else
      give_up_watching(entry);
  });
  if (any) os::for_each_object_since(0, rebind_to_stubs);
}

void require_watched_for_peers(const os::Object& object) {
  // Not even the pool is safe: such an MPI's registration cache overwrites the guards.
  if (!object.is_library() && os::placement().has_mpi_peers && holds_mpi(object))
    return step_down(Level::staged,
                     "other MPI processes may read this one's memory, and MPI is linked statically",
                     "Link MPI as a shared library.");
  for_each_unhooked(object, [&](const Entry& entry, const Elf64_Sym&) {
    if (!announces_itself(object)) give_up_watching(entry);
  });
}

}  // namespace gpuvm::preload

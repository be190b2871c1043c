#include "preload/loader/verbs.h"

#include <cerrno>

#include "guard/verbs.h"
#include "memory/step_down.h"
#include "os/rebind.h"
#include "os/sandbox.h"
#include "os/slots.h"

namespace gpuvm::preload {
namespace {

using guard::bytes_at;
using guard::Word;

// (domain, address, length, ...)
struct Register {
  static Range bytes(Word, Word address, Word length, Word, Word) { return bytes_at(address, length); }
  static bool succeeded(Word region) { return region != 0; }
};

// (region, flags, domain, address, length, access)
struct Change {
  static Range bytes(Word, Word flags, Word, Word address, Word length) {
    constexpr Word changes_range = 1;
    return flags & changes_range ? bytes_at(address, length) : Range{};
  }
  static bool succeeded(Word error) { return guard::as_int(error) == 0; }
};

// (domain, ibv_mr_init_attr)
struct RegisterByStructure : Register {
  static Range bytes(Word, Word structure, Word, Word, Word) {
    struct Attributes {
      Word length, access, mask, device_address, address;
    };
    constexpr Word has_address = 1 << 1;
    const auto* given = guard::as_pointer<const Attributes>(structure);
    return given && given->mask & has_address ? bytes_at(given->address, given->length) : Range{};
  }
};

// A process may have several copies of the library, each with several versions of a function.
template <class Form>
struct Hooks {
  template <size_t slot>
  struct Thunk;
  using Stock = os::Slots<Thunk, 48>;

  [[gnu::noinline]] static Word call(Word a, Word b, Word c, Word d, Word e, Word f, size_t slot) {
    const Range bytes = Form::bytes(a, b, c, d, e);
    guard::before_registering(bytes);
    const Word result = reinterpret_cast<guard::Function>(Stock::targets[slot].load())(a, b, c, d, e, f);
    if (Form::succeeded(result)) guard::after_registering(bytes);
    return result;
  }

  template <size_t slot>
  struct Thunk {
    static Word call(Word a, Word b, Word c, Word d, Word e, Word f) {
      return Hooks::call(a, b, c, d, e, f, slot);
    }
  };
};

// Zero when the stock is used up.
Address hook_for(std::string_view name, Address real) {
  void* function = guard::as_pointer(real);
  if (name == "ibv_rereg_mr") return address_of(Hooks<Change>::Stock::wrap(function));
  if (name == "ibv_reg_mr_ex") return address_of(Hooks<RegisterByStructure>::Stock::wrap(function));
  return address_of(Hooks<Register>::Stock::wrap(function));
}

// The loader's list is locked meanwhile, so threads take turns, and no new object binds.
void hook(const os::Object& verbs) {
  const os::DynamicSymbols symbols = verbs.symbols();
  const auto is_unhooked = [&](const char* name) {
    const Elf64_Sym* symbol = symbols.find(name);
    return symbol && verbs.holds_function(*symbol);
  };
  if (std::ranges::none_of(registrations, is_unhooked) || os::sandboxed) return;
  if (!os::redirect(verbs, is_registration, hook_for))
    step_down(Level::staged, "gpuvm cannot see which memory is registered with verbs",
              "Let the process change the protection of its libraries.");
}

// For a library without the toolchain's start-up code, which announces the others.
[[gnu::constructor]] void look_at_load() { look_for_verbs(); }

}  // namespace

void look_for_verbs() {
  static constinit std::atomic<uint64_t> loads_seen = 0;
  const int program_errno = errno;
  loads_seen = os::for_each_object_since(loads_seen, hook);
  errno = program_errno;
}

}  // namespace gpuvm::preload

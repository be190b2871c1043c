// Finds the definitions behind the guards, and leads syscall() and looked-up addresses to the same guards.
#include "guard/symbols.h"

#include <array>
#include <cerrno>
#include <span>

#include "guard/call.h"
#include "guard/direct_entries.h"
#include "os/symbols.h"

extern "C" {
[[gnu::visibility("hidden")]] extern gpuvm::guard::Symbol __start_gpuvm_symbols[], __stop_gpuvm_symbols[];
[[gnu::visibility("hidden")]] extern char gpuvm_direct_entries[GPUVM_DIRECT_ENTRIES][GPUVM_DIRECT_ENTRY_BYTES];
}

namespace gpuvm::guard {
namespace {

constinit std::array<std::atomic<Guard>, 512> guard_of_number{};
constinit std::atomic<bool> numbered = false;

std::span<Symbol> all_symbols() { return {__start_gpuvm_symbols, __stop_gpuvm_symbols}; }

Word unsupported(Word, ...) {
  errno = ENOSYS;
  return failure;
}

Word by_number(Call& call) {
  Call inner{call.next, static_cast<long>(call.a), call.b, call.c, call.d, call.e, call.f, call.g, 0};
  const Guard guard = guard_of(inner.number);
  return guard ? guard(inner) : call.forward();
}

bool forwards_to(Symbol& symbol, void* function) { return reinterpret_cast<void*>(symbol.next()) == function; }

}  // namespace

Function Symbol::resolve() {
  void* found = os::next_symbol(name, version);
  return address = found ? reinterpret_cast<Function>(found) : unsupported;
}

Guard guard_of(long number) {
  if (!numbered) {
    for (const Symbol& symbol : all_symbols())
      if (symbol.number != no_number) guard_of_number[symbol.number] = symbol.guard;
    numbered = true;
  }
  return static_cast<size_t>(number) < guard_of_number.size() ? guard_of_number[number].load() : nullptr;
}

void* guarded_form(void* function, const char* name) {
  const std::span<Symbol> symbols = all_symbols();
  for (Symbol& symbol : symbols) {
    if (!symbol.name || !os::is_same_name(symbol.name, name)) continue;
    if (forwards_to(symbol, function)) return os::own_symbol(name, symbol.version);
    if (os::libc_symbol(name, symbol.version) != function) continue;
    // The export leads to another wrapper, which may be the one that asks.
    const size_t row = &symbol - symbols.data();
    if (symbol.guard && row < GPUVM_DIRECT_ENTRIES) return gpuvm_direct_entries[row];
  }
  for (Symbol& symbol : symbols)
    if (symbol.name && forwards_to(symbol, function)) return os::own_symbol(symbol.name, symbol.version);
  return nullptr;
}

// direct_entries.S calls this. If the call has come through the export and the wrapper, it is guarded already.
extern "C" Word gpuvm_call_directly(size_t row, const Word (&arguments)[7]) {
  Symbol& symbol = all_symbols()[row];
  if (!symbol.in_libc)
    symbol.in_libc = reinterpret_cast<Function>(os::libc_symbol(symbol.name, symbol.version));
  const auto [a, b, c, d, e, f, g] = arguments;
  Call call{symbol.in_libc, no_number, a, b, c, d, e, f, g};
  return Call::forwarding_to == symbol.next() ? call.forward() : symbol.guard(call);
}

GUARD_FUNCTION(syscall, by_number);

}  // namespace gpuvm::guard

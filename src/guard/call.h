// How a guard stands in front of a libc function, and of the same system call made through syscall().
#pragma once

#include <atomic>
#include <utility>

#include "os/process.h"
#include "os/range.h"
#include "os/signals.h"

#ifndef SYS_mseal
#define SYS_mseal 462
#endif

namespace gpuvm::guard {

// Guarded functions take at most seven arguments, each an integer or a pointer, so one signature fits all.
// The upper half of an argument or result that is really an int is garbage.
using Word = Address;
using Function = Word (*)(Word, ...);

inline constexpr long no_number = -1;
inline constexpr Word failure = static_cast<Word>(-1);

constexpr int as_int(Word word) { return static_cast<int>(word); }
constexpr size_t as_count(Word word) { return std::max(as_int(word), 0); }

template <class Object = void>
Object* as_pointer(Word word) {
  return reinterpret_cast<Object*>(word);
}
inline Range bytes_at(Word address, size_t size) { return Range::of(as_pointer(address), size); }

// A call made under a lock of gpuvm's comes from a driver that works for it, perhaps on the very pages of an
// array that it is pinning. Releasing them would wait for that lock.
inline bool is_own_call() { return os::HandlersPostponed::active(); }

// A driver is handed only memory that is settled, and must not wait for a fetch.
inline bool is_drivers_call() { return is_own_call() || DriverScope::active(); }

// One call by the program. A guard may change the arguments before it forwards them.
struct Call {
  Function next;
  long number;  // of the system call, when `next` is syscall()
  Word a, b, c, d, e, f, g;

  // A system call has no seventh argument. If it was trapped, the program's stack pointer is in that place.
  Address callers_stack() const { return number != no_number && g ? g : address_of(this); }

  Word forward() const {
    const Function outer = std::exchange(forwarding_to, next);
    const Word result = number == no_number ? next(a, b, c, d, e, f, g) : next(number, a, b, c, d, e, f);
    forwarding_to = outer;
    return result;
  }

  // Tells a call that comes back through a wrapper behind gpuvm from a new one.
  static inline constinit thread_local Function forwarding_to = nullptr;
};

using Guard = Word (*)(Call&);

// One row of the table that the linker gathers from all files.
struct Symbol {
  const char* name;  // null if only syscall() reaches it
  long number;
  Guard guard;                    // null for a function that is guarded by hand
  const char* version = nullptr;  // if not the newest
  std::atomic<Function> address = nullptr, in_libc = nullptr;

  // The definition behind ours. Async-signal-safe.
  Function next() {
    const Function function = known();
    return function ? function : resolve();
  }
  Function known() const { return address.load(std::memory_order_acquire); }

 private:
  [[gnu::cold]] Function resolve();
};

}  // namespace gpuvm::guard

// Without the alignment, the compiler would choose a larger one and leave gaps in the table.
#define GPUVM_SYMBOL(variable, ...) \
  [[gnu::used, gnu::section("gpuvm_symbols"), gnu::aligned(8)]] constinit Symbol variable { __VA_ARGS__ }

// cmake/versions.cmake finds a guard by its label, and exports it under the versions that libc has.
#define GPUVM_EXPORT_AS(name, label, parameters)                          \
  [[gnu::used]] Word guarded_##name parameters asm("gpuvm_guard_" label); \
  Word guarded_##name parameters
#define GPUVM_EXPORT(name, parameters) GPUVM_EXPORT_AS(name, #name, parameters)

#define GPUVM_DEFINE_AS(name, label, guard, ...)                                           \
  GPUVM_SYMBOL(symbol_##name, __VA_ARGS__);                                                \
  GPUVM_EXPORT_AS(name, label, (Word a, Word b, Word c, Word d, Word e, Word f, Word g)) { \
    Call call{symbol_##name.next(), no_number, a, b, c, d, e, f, g};                       \
    return guard(call);                                                                    \
  }                                                                                        \
  static_assert(true)
#define GPUVM_DEFINE(name, number, guard) GPUVM_DEFINE_AS(name, #name, guard, #name, number, guard)

// A libc function; one whose system call has the same name and arguments; a system call alone.
#define GUARD_FUNCTION(name, guard) GPUVM_DEFINE(name, no_number, guard)
#define GUARD_BOTH(name, guard) GPUVM_DEFINE(name, SYS_##name, guard)
#define GUARD_NUMBER(name, guard) GPUVM_SYMBOL(number_##name, nullptr, SYS_##name, guard)

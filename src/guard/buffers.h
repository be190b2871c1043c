// The words in which the tables say what a call hands to Linux.
#pragma once

#include <sys/single_threaded.h>

#include <csignal>

#include "guard/call.h"
#include "guard/readable.h"
#include "memory/settle.h"

namespace gpuvm::guard {

// Settles a string. It needs no hold: Linux copies it at once, and uploads leave it readable.
void settle_text(Word text);

// As settle_text, for a null-terminated array of strings.
void settle_texts(Word array);

// A call, with its buffers held until it returns. `in` is read by Linux, `out` written or both.
class Buffers : public Call {
 public:
  explicit Buffers(const Call& call) : Call(call) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): a virtual call would slow every guard
  Word forward() const { return access_.has_slots() ? forward_holding() : Call::forward(); }

  void in(Word address, size_t size) { access_.add(bytes_at(address, size), Access::read); }
  void out(Word address, size_t size) { access_.add(bytes_at(address, size), Access::write); }

  // These may be null.
  template <class Item>
  void in(Word address, size_t count = 1) {
    if (address) in(address, count * sizeof(Item));
  }
  template <class Item>
  void out(Word address, size_t count = 1) {
    if (address) out(address, count * sizeof(Item));
  }

  // Holds items that the guard itself reads. Null if it cannot.
  template <class Item>
  Item* peek(Word address, size_t count = 1, Access access = Access::read) {
    if (!address) return nullptr;
    const Range bytes = bytes_at(address, count * sizeof(Item));
    access_.add(bytes, access);
    return is_readable(bytes) ? as_pointer<Item>(address) : nullptr;
  }

  // As peek, for items that libc's function touches itself, so that a bad pointer is a crash anyway.
  template <class Item>
  Item* peek_like_libc(Word address, size_t count = 1, Access access = Access::read) {
    if (number != no_number) return peek<Item>(address, count, access);
    if (address) access_.add(bytes_at(address, count * sizeof(Item)), access);
    return as_pointer<Item>(address);
  }

  // As peek, for items that only lead to further buffers. Null too if nobody could protect those meanwhile.
  template <class Item>
  Item* peek_to_hold(Word address, size_t count = 1, Access access = Access::read) {
    return runtime_in_use || !__libc_single_threaded ? peek<Item>(address, count, access) : nullptr;
  }

  // Memory that Linux or libc goes on using after the call. It may be null.
  static void keep(Word address, size_t size);

  static void text(Word address) {
    if (runtime_in_use.load(std::memory_order_relaxed)) settle_text(address);
  }

  // How Linux uses a buffer: `kept` is read, perhaps after the call has returned.
  enum Use : uint8_t { sent, received, kept };
  static Use sent_with(Word flags);

  void buffer(Word address, size_t size, Use use);
  void vectors(Word array, Word count, Use use);
  void message(Word header, Use use);
  void messages(Word headers, Word count, Use use);

  // A buffer whose size the program passes in a socklen_t.
  void out_sized_by(Word address, Word size_address);

  // A structure whose size the arguments do not tell, or no pointer at all.
  void unsized(Word address);

  void descriptor_sets(Word count, Word reading, Word writing, Word failing);

  // Points the argument at a copy of the signal set that leaves SIGSEGV deliverable. Once in a call.
  void signal_set(Word& argument);
  // The same where it points to the set's address and size.
  void signal_set_and_size(Word& argument);

 private:
  // In jumps.cpp, as the frame by which an unwinder ends the hold.
  [[gnu::noinline]] Word forward_holding() const;

  HostAccess access_;
  sigset_t signals_;
};

// Flattened, so that the arguments and the ranges of a simple row stay in registers.
template <class Rules>
[[gnu::flatten]] Word with_buffers_held(Call& call) {
  Rules rules(call);
  rules.apply();
  return rules.forward();
}

// Whether the call may jump to libc and never come back. Until the runtime is in use, only another thread could
// protect the buffer meanwhile, and a small range that is left in use keeps that one off at little cost.
[[gnu::always_inline]] inline bool goes_straight_on(Word address, size_t size) {
  constexpr size_t short_transfer = 32 * KiB;
  if (runtime_in_use.load(std::memory_order_relaxed)) return false;
  if (__libc_single_threaded) return true;
  ThreadRanges* ranges = ThreadRanges::mine_if_any();
  if (size > short_transfer || !ranges) return false;
  ranges->linger({address, address + size});
  return true;
}

}  // namespace gpuvm::guard

#define GPUVM_RULES(name, ...)    \
  namespace {                     \
  struct Rules_##name : Buffers { \
    using Buffers::Buffers;       \
    void apply() { __VA_ARGS__; } \
  };                              \
  }

// The rows of a table; `a` to `g` are the arguments. See GUARD_FUNCTION for the three kinds.
#define FUNCTION(name, ...) GPUVM_RULES(name, __VA_ARGS__) GUARD_FUNCTION(name, with_buffers_held<Rules_##name>)
#define BOTH(name, ...) GPUVM_RULES(name, __VA_ARGS__) GUARD_BOTH(name, with_buffers_held<Rules_##name>)
#define NUMBER(name, ...) GPUVM_RULES(name, __VA_ARGS__) GUARD_NUMBER(name, with_buffers_held<Rules_##name>)

// A function with the same buffers as an earlier row.
#define LIKE(name, earlier) GUARD_FUNCTION(name, with_buffers_held<Rules_##earlier>)

// A function with one buffer, which programs call in their inner loops.
#define TRANSFER(name, number, direction, address, size)                                                     \
  GPUVM_RULES(name, direction(address, size))                                                                \
  GPUVM_SYMBOL(symbol_##name, #name, number, with_buffers_held<Rules_##name>);                               \
  [[gnu::noinline, gnu::flatten]] static Word held_##name(Word a, Word b, Word c, Word d, Word e, Word f) {  \
    Call call{symbol_##name.next(), no_number, a, b, c, d, e, f, 0};                                         \
    return with_buffers_held<Rules_##name>(call);                                                            \
  }                                                                                                          \
  GPUVM_EXPORT(name, (Word a, Word b, Word c, Word d, Word e, Word f)) {                                     \
    const Function next = symbol_##name.known();                                                             \
    return next && goes_straight_on(address, size) ? next(a, b, c, d, e, f) : held_##name(a, b, c, d, e, f); \
  }                                                                                                          \
  static_assert(true)

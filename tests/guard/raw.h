// System calls in inline assembly, as Go, rustix and liburing make them.
#pragma once

#include <sys/syscall.h>

#include "guard/fixtures.h"

namespace support {

// Returns the result, or minus the error number.
template <class... Arguments>
[[gnu::always_inline]] inline long raw(long number, Arguments... arguments) {
  const long words[6]{(long)arguments...};  // NOLINT(google-readability-casting): of any kind
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

inline bool writes_raw(ConstWords words, Word seed) {
  const ScratchFile file;
  return raw(SYS_write, file.descriptor, words.data(), array_bytes) == array_bytes && holds(file.view, seed);
}

using RawMask = uint64_t;
constexpr RawMask bit_of(int signal) { return RawMask{1} << (signal - 1); }
constexpr RawMask every_signal = ~(bit_of(SIGKILL) | bit_of(SIGSTOP));

// Returns the mask as it was.
inline RawMask raw_mask(int how, RawMask mask) {
  RawMask before = 0;
  REQUIRE(raw(SYS_rt_sigprocmask, how, &mask, &before, sizeof mask) == 0);
  return before;
}

struct RawAction {
  Handler handler;
  unsigned long flags;
  void (*restorer)();
  RawMask mask;
};

[[gnu::naked]] inline void raw_return() { asm("mov $15, %eax; syscall"); }

// With every signal blocked while it runs. Returns the action that was there.
inline RawAction raw_install(int signal, Handler handler, int flags = 0) {
  constexpr unsigned long has_restorer = 0x0400'0000;
  const RawAction action{handler, SA_SIGINFO | has_restorer | flags, raw_return, every_signal};
  RawAction before{};
  REQUIRE(raw(SYS_rt_sigaction, signal, &action, &before, sizeof(RawMask)) == 0);
  return before;
}

}  // namespace support

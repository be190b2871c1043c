// System calls that gpuvm does not see, for mock drivers and for tests that look behind its back.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace support {

// Returns the result, or minus the error number. Only libc's own instructions are not trapped, so it calls the
// end of a wrapper that has no guard.
template <class... Arguments>
long unguarded_call(long number, Arguments... arguments) {
  const long words[6]{(long)arguments...};  // NOLINT(google-readability-casting): of any kind
  const auto* gate = reinterpret_cast<const volatile unsigned char*>(&getppid);
  while (gate[0] != 0x0f || gate[1] != 0x05) ++gate;
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("lea -128(%%rsp), %%rsp; call *%1; lea 128(%%rsp), %%rsp"
               : "+a"(number)
               : "b"(gate), "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
}

}  // namespace support

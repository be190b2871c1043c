// System calls that bypass libc, where gpuvm's own guards would see them, and leave errno alone.
#pragma once

#include <sys/syscall.h>

#include <atomic>
#include <cstdint>
#include <type_traits>

namespace gpuvm::os {

#ifndef __x86_64__
#error "gpuvm runs on x86-64 only"
#endif

inline constexpr int syscall_bytes = 2;  // of the instruction

// In syscall.S. The gate is a `syscall` and a `ret`: gpuvm's own, or libc's once those of others are trapped.
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is only declared
extern "C" [[gnu::visibility("hidden")]] std::atomic<uintptr_t> gpuvm_gate;
extern "C" [[gnu::visibility("hidden")]] long gpuvm_syscall(long, long, long, long, long, long, long number);

inline long raw_syscall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  return gpuvm_syscall(a, b, c, d, e, f, number);
}

template <class Value>
long to_word(Value value) {
  if constexpr (std::is_null_pointer_v<Value>)
    return 0;
  else if constexpr (std::is_pointer_v<Value>)
    return reinterpret_cast<long>(value);
  else
    return static_cast<long>(value);
}

// Returns the result, or minus the error number.
template <class... Arguments>
long sys(long number, Arguments... arguments) {
  return raw_syscall(number, to_word(arguments)...);
}

}  // namespace gpuvm::os

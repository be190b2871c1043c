// The step of a program that is busy in small allocations.
#pragma once

#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

namespace bench {

// The compiler cannot drop this one.
inline void* allocate(size_t bytes) {
  void* block = malloc(bytes);
  asm volatile("" : : "r"(block) : "memory");
  return block;
}

inline void replace_one_of_many() {
  static std::array<void*, 4096> live{};
  static std::minstd_rand random;
  void*& block = live[random() % live.size()];
  const size_t bytes = 16 + random() % 2048;
  free(block);
  block = memset(allocate(bytes), 1, bytes);
}

}  // namespace bench

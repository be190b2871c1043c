#pragma once

#include <atomic>
#include <cstdint>

namespace gpuvm {

inline void raise_to(std::atomic<uint64_t>& greatest, uint64_t value) {
  for (uint64_t seen = greatest; seen < value && !greatest.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace gpuvm

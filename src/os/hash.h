#pragma once

#include <cstdint>
#include <string_view>

namespace gpuvm::os {

// FNV-1a. An earlier hash goes on with more bytes.
constexpr uint64_t hash(std::string_view bytes, uint64_t so_far = 0xcbf2'9ce4'8422'2325) {
  for (const char byte : bytes) so_far = (so_far ^ static_cast<unsigned char>(byte)) * 0x100'0000'01b3;
  return so_far;
}

// A word at a time, where bytes would take too long.
constexpr uint64_t mix(uint64_t so_far, uint64_t word) {
  const uint64_t product = (so_far ^ word) * 0x9e37'79b9'7f4a'7c15;
  return product ^ product >> 32;
}

template <class Value>
uint64_t hash_of(const Value& value, uint64_t so_far = hash({})) {
  return hash({reinterpret_cast<const char*>(&value), sizeof value}, so_far);
}

}  // namespace gpuvm::os

#pragma once

#include <cstdint>
#include <type_traits>

namespace gpuvm {

// Ordered: whoever may write may also read.
enum class Access : uint8_t { read, write };

enum class Direction : uint8_t { upload, download };

// What a function may do through a parameter of this type.
template <class Target>
constexpr Access access_through(Target*) {
  return std::is_const_v<Target> ? Access::read : Access::write;
}

}  // namespace gpuvm

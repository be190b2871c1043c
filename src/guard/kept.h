// Structures that name memory which Linux or a device uses after the call. Unlike Buffers, these hold nothing
// for the length of a call, so that a long wait with many of them keeps no other array from being protected.
#pragma once

#include <sys/uio.h>

#include <span>

#include "guard/buffers.h"

namespace gpuvm::guard {

// Keeps the items, for the guard to read. None if it cannot.
template <class Item>
std::span<const Item> kept(Word address, size_t count = 1) {
  Buffers::keep(address, count * sizeof(Item));
  if (!address || is_own_call() || !is_readable(bytes_at(address, count * sizeof(Item)))) return {};
  return {as_pointer<const Item>(address), count};
}

// Linux moves less than this at once. So a wild size, which it refuses or cuts, costs few other arrays.
inline void keep_buffer(Word address, size_t size) { Buffers::keep(address, std::min(size, 2 * GiB)); }

inline void keep_vectors(Word array, size_t count) {
  for (const iovec& vector : kept<iovec>(array, count <= UIO_MAXIOV ? count : 0))  // Linux refuses more
    keep_buffer(address_of(vector.iov_base), vector.iov_len);
}

}  // namespace gpuvm::guard

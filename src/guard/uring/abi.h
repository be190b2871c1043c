// The parts of io_uring's interface that the guards read. The system's header may be years older than Linux.
#pragma once

#include <cstdint>

namespace gpuvm::guard::uring {

// io_uring_sqe
struct Entry {
  uint8_t operation, flags;
  uint16_t priority;
  int32_t descriptor;
  uint64_t address2, address;
  uint32_t length, operation_flags;
  uint64_t user_data, unused, address3, attributes;

  static constexpr uint8_t selects_buffer = 1 << 5;  // in flags
  static constexpr uint16_t is_vectorized = 1 << 5;  // in the priority of a send
};
static_assert(sizeof(Entry) == 64);

// io_uring_params
struct Parameters {
  uint32_t size, completions, flags, unused[2], features, unused2[4];
  struct {
    uint32_t head, tail, mask, size, flags, dropped, array, unused;
    uint64_t user_address;  // of the entries
  } submission;
  struct {
    uint32_t unused[8];
    uint64_t user_address;  // of both queues
  } completion;

  enum : uint32_t {
    polled_by_thread = 1 << 1,
    sized_completions = 1 << 3,
    wide_entries = 1 << 10,
    wide_completions = 1 << 11,
    in_user_memory = 1 << 14,
    without_descriptor = 1 << 15,
    without_array = 1 << 16,
    known_flags = (1 << 21) - 1,
  };
  static constexpr uint32_t linux_5_17 = 1 << 11;  // IORING_FEAT_CQE_SKIP
};
static_assert(sizeof(Parameters) == 120);

// The offsets that the program gives to mmap.
inline constexpr uint64_t queue_offset = 0, entries_offset = 0x10000000;

// Each thread can name so many rings by an index in place of a descriptor.
inline constexpr unsigned most_indexes = 16;

}  // namespace gpuvm::guard::uring

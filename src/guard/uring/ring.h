// Finds the entries that wait in one ring's submission queue.
#pragma once

#include <array>
#include <optional>

#include "guard/uring/abi.h"
#include "guard/uring/proc.h"

namespace gpuvm::guard::uring {

// The queue is a head, a tail and perhaps an array, which leads from a position to a slot among the entries.
// Linux tells how these lie only to whoever sets the ring up. For an unseen ring, every layout that Linux uses
// stays possible until its own list of the waiting entries rules that out.
class Ring {
 public:
  constexpr Ring() = default;
  Ring(int descriptor, uint32_t inode, const Parameters& parameters);
  Ring(int descriptor, uint32_t inode, const Status& status);

  int descriptor() const { return descriptor_; }
  uint32_t inode() const { return inode_; }

  // Keeps the memory that the waiting entries name. False if they cannot be found.
  bool keep_entries(uint32_t to_submit);

  // Whether it has found out more since the last time that this was asked.
  bool take_news() { return std::exchange(has_learnt_, false); }

  // The memory that a ring needs, if the program provides it.
  static Mappings user_memory(const Parameters& parameters);

 private:
  static constexpr uint32_t no_array = 0;

  bool has_word(uint32_t offset) const { return offset + sizeof(uint32_t) <= mappings_.queue.size(); }
  uint32_t word(uint32_t offset) const;
  uint32_t slot_by(uint32_t array, uint32_t position) const;
  bool is_in_place() const;
  bool locate();
  bool guess_layout();
  bool ask_linux(uint32_t position);
  std::optional<uint32_t> slot_at(uint32_t position);
  bool keep_slot(uint32_t slot) const;

  int descriptor_ = -1;
  uint32_t inode_ = 0, size_ = 0, completions_ = 0;
  uint32_t entry_bytes_ = 0;                          // zero until known
  uint32_t head_at_ = 0, tail_at_ = 0, size_at_ = 0;  // likewise
  std::array<uint32_t, 4> arrays_{};                  // the offsets that are still possible
  uint8_t array_count_ = 0;
  bool has_learnt_ = false;
  Mappings mappings_;
};

}  // namespace gpuvm::guard::uring

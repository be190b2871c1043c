#include "guard/uring/ring.h"

#include <bit>

#include "guard/call.h"
#include "guard/readable.h"
#include "guard/uring/entries.h"
#include "os/pages.h"
#include "signals/own_stack.h"

namespace gpuvm::guard::uring {
namespace {

constexpr uint32_t cache_line = 64, completion_bytes = 16, longest_header = 5 * cache_line;

uint32_t entry_bytes_of(const Parameters& parameters) {
  return parameters.flags & Parameters::wide_entries ? 2 * sizeof(Entry) : sizeof(Entry);
}

}  // namespace

Mappings Ring::user_memory(const Parameters& parameters) {
  if (!(parameters.flags & Parameters::in_user_memory)) return {};
  constexpr uint32_t most = 32768;
  const size_t size = std::bit_ceil(std::min(parameters.size, most));
  const size_t completions = parameters.flags & Parameters::sized_completions
                                 ? std::bit_ceil(std::min(parameters.completions, 2 * most))
                                 : 2 * size;
  const size_t width = parameters.flags & Parameters::wide_completions ? 2 : 1;
  const size_t queue_bytes =
      (longest_header + completions * completion_bytes) * width + size * sizeof(uint32_t);
  return {bytes_at(parameters.completion.user_address, queue_bytes),
          bytes_at(parameters.submission.user_address, size * entry_bytes_of(parameters))};
}

Ring::Ring(int descriptor, uint32_t inode, const Parameters& parameters)
    : descriptor_(descriptor),
      inode_(inode),
      size_(parameters.size),
      entry_bytes_(entry_bytes_of(parameters)),
      head_at_(parameters.submission.head),
      tail_at_(parameters.submission.tail),
      size_at_(parameters.submission.size),
      arrays_{parameters.flags & Parameters::without_array ? no_array : parameters.submission.array},
      array_count_(1),
      mappings_(user_memory(parameters)) {}

Ring::Ring(int descriptor, uint32_t inode, const Status& status)
    : descriptor_(descriptor), inode_(inode), size_(status.size), completions_(status.completions) {}

uint32_t Ring::word(uint32_t offset) const {
  if (!has_word(offset)) return UINT32_MAX;
  return std::atomic_ref(*as_pointer<uint32_t>(mappings_.queue.begin + offset)).load(std::memory_order_acquire);
}

uint32_t Ring::slot_by(uint32_t array, uint32_t position) const {
  position &= size_ - 1;
  return array == no_array ? position : word(array + position * sizeof(uint32_t));
}

// The program may have unmapped or moved it unseen.
bool Ring::is_in_place() const {
  return size_at_ && !mappings_.entries.empty() && is_readable(bytes_at(mappings_.queue.begin, 1)) &&
         is_readable(bytes_at(mappings_.entries.begin, 1)) && word(size_at_) == size_;
}

bool Ring::locate() {
  has_learnt_ = true;
  own_stack::run([&] { mappings_ = mappings_of(inode_); });
  return (size_at_ || guess_layout()) && is_in_place();
}

// The heads and tails of both queues come first, packed or with a cache line each, and then their masks and
// sizes. The array follows the completions, which may be wide.
bool Ring::guess_layout() {
  for (const uint32_t stride : {4U, cache_line}) {
    const uint32_t masks = 4 * stride;
    if (word(masks) != size_ - 1 || word(masks + 4) != completions_ - 1 || word(masks + 8) != size_) continue;
    tail_at_ = stride;
    size_at_ = masks + 8;
    const uint32_t header = masks + cache_line - masks % cache_line, body = completions_ * completion_bytes;
    arrays_[array_count_++] = no_array;
    for (const uint32_t end : {header + body, header + 2 * body, 2 * (header + body)})
      arrays_[array_count_++] = align_up(end, cache_line);
    // A small ring fits a page either way.
    const size_t narrow = size_ * sizeof(Entry);
    if (narrow >= os::page_size()) entry_bytes_ = sizeof(Entry) * (mappings_.entries.size() > narrow ? 2 : 1);
    return true;
  }
  return false;
}

bool Ring::ask_linux(uint32_t position) {
  has_learnt_ = true;
  std::optional<Status> status;
  if (inode_of(descriptor_) == inode_) own_stack::run([&] { status = status_of(descriptor_, position); });
  if (!status || position - status->head >= status->tail - status->head) return false;
  if (status->slot) entry_bytes_ = sizeof(Entry) * (status->is_wide ? 2 : 1);
  // Some versions list nothing for a ring without an array.
  const auto is_wrong = [&](uint32_t array) {
    return status->slot ? slot_by(array, position) != *status->slot : array != no_array;
  };
  array_count_ = std::remove_if(arrays_.data(), arrays_.data() + array_count_, is_wrong) - arrays_.data();
  return array_count_ != 0;
}

std::optional<uint32_t> Ring::slot_at(uint32_t position) {
  const uint32_t slot = slot_by(arrays_[0], position);
  const auto agrees = [&](uint32_t array) { return slot_by(array, position) == slot; };
  if ((entry_bytes_ || array_count_ == 1) &&
      std::all_of(arrays_.data() + 1, arrays_.data() + array_count_, agrees))
    return slot;
  return ask_linux(position) ? std::optional(slot_by(arrays_[0], position)) : std::nullopt;
}

bool Ring::keep_slot(uint32_t slot) const {
  if (slot >= size_) return true;  // Linux drops it
  // Both, if Linux has not told which.
  for (const size_t width : {sizeof(Entry), 2 * sizeof(Entry)}) {
    if (entry_bytes_ && width != entry_bytes_) continue;
    const Range bytes = bytes_at(mappings_.entries.begin + slot * width, sizeof(Entry));
    if (!mappings_.entries.contains(bytes)) return false;
    keep_named_by(*as_pointer<const Entry>(bytes.begin));
  }
  return true;
}

// All that wait, since another thread's call may submit the first ones meanwhile.
bool Ring::keep_entries(uint32_t to_submit) {
  if (!is_in_place() && !locate()) return false;
  const uint32_t head = word(head_at_), tail = word(tail_at_);
  // With IORING_SETUP_SQ_REWIND these stay zero, and each call starts at the first slot.
  const bool rewinds = head == 0 && tail == 0;
  for (uint32_t index = 0; index < std::min(rewinds ? to_submit : tail - head, size_); ++index) {
    const std::optional<uint32_t> slot = rewinds ? index : slot_at(head + index);
    if (!slot || !keep_slot(*slot)) return false;
  }
  return true;
}

}  // namespace gpuvm::guard::uring

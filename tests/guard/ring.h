// An io_uring that is driven through syscall(), in each layout that Linux has.
#pragma once

#include <liburing.h>
#include <sys/syscall.h>

#include <cstring>
#include <functional>

#include "guard/fixtures.h"

namespace support {

// Flags that older headers lack.
constexpr unsigned wide_entries = 1 << 10, wide_completions = 1 << 11, in_user_memory = 1 << 14,
                   without_array = 1 << 16, rewinding = 1 << 20;

inline long unseen_call(long number, long a, const void* b) {
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b) : "rcx", "r11", "memory");
  return number;
}

class Ring {
 public:
  enum Setup { seen, unseen };

  // The memory is for `in_user_memory`: a page for the entries, and one for the queues.
  explicit Ring(Setup setup = seen, unsigned flags = 0, unsigned size = 8, char* memory = nullptr) {
    layout_.flags = flags;
    if (memory) {
      const char* queues = memory + page_bytes;
      std::memcpy(reinterpret_cast<char*>(&layout_.sq_off + 1) - sizeof memory, &memory, sizeof memory);
      std::memcpy(reinterpret_cast<char*>(&layout_.cq_off + 1) - sizeof queues, &queues, sizeof queues);
    }
    descriptor = name_ = static_cast<int>(setup == seen ? syscall(SYS_io_uring_setup, size, &layout_)
                                                        : unseen_call(SYS_io_uring_setup, size, &layout_));
    if (descriptor < 0) skip("Linux does not allow such an io_uring here");
    entries_ = memory ? memory : map(IORING_OFF_SQES, size * entry_bytes());
    const size_t completions_end = layout_.cq_off.cqes + layout_.cq_entries * completion_bytes();
    queues_ =
        memory ? memory + page_bytes
               : map(IORING_OFF_SQ_RING, std::max(completions_end, layout_.sq_off.array + size * sizeof size));
  }

  long register_with(unsigned request, const void* argument, unsigned count) const {
    return syscall(SYS_io_uring_register, descriptor, request, argument, count);
  }

  void use_index(bool is_seen) {
    struct {
      unsigned index, unused;
      long descriptor;
    } change{~0U, 0, descriptor};
    constexpr unsigned ring_indexes = 20;
    long result = SYS_io_uring_register;
    if (is_seen)
      result = register_with(ring_indexes, &change, 1);
    else
      asm volatile("mov $1, %%r10d; syscall"
                   : "+a"(result)
                   : "D"(descriptor), "S"(ring_indexes), "d"(&change)
                   : "rcx", "r10", "r11", "memory");
    if (result != 1) skip("Linux cannot register a ring");
    name_ = static_cast<int>(change.index);
    enter_flags_ = 1 << 4;
  }

  // Where there is an array, the slots are used in another order than the positions.
  void submit(const std::function<void(io_uring_sqe*)>& prepare) const {
    unsigned& tail = word(layout_.sq_off.tail);
    const unsigned position = tail % layout_.sq_entries;
    const unsigned slot = layout_.flags & without_array ? position : tail * 3 % layout_.sq_entries;
    if (!(layout_.flags & without_array)) word(layout_.sq_off.array + position * sizeof slot) = slot;
    prepare(static_cast<io_uring_sqe*>(std::memset(entries_ + slot * entry_bytes(), 0, entry_bytes())));
    if (!(layout_.flags & rewinding)) __atomic_store_n(&tail, tail + 1, __ATOMIC_RELEASE);
    REQUIRE_THAT(enter(1, 0, IORING_ENTER_SQ_WAKEUP), ==, 1);
  }

  int result() const {
    while (enter(0, 1, IORING_ENTER_GETEVENTS) != 0) REQUIRE(errno == EINTR);
    unsigned& head = word(layout_.cq_off.head);
    const char* completion = queues_ + layout_.cq_off.cqes + head % layout_.cq_entries * completion_bytes();
    const int value = reinterpret_cast<const io_uring_cqe*>(completion)->res;
    __atomic_store_n(&head, head + 1, __ATOMIC_RELEASE);
    return value;
  }

  int run(const std::function<void(io_uring_sqe*)>& prepare) const { return submit(prepare), result(); }

  long enter(unsigned to_submit, unsigned to_await, unsigned flags, const void* argument = nullptr,
             size_t size = 0) const {
    return syscall(SYS_io_uring_enter, name_, to_submit, to_await, flags | enter_flags_, argument, size);
  }

  int descriptor;

 private:
  size_t entry_bytes() const { return layout_.flags & wide_entries ? 128 : 64; }
  size_t completion_bytes() const { return layout_.flags & wide_completions ? 32 : 16; }
  unsigned& word(size_t offset) const { return *reinterpret_cast<unsigned*>(queues_ + offset); }

  char* map(off_t part, size_t bytes) const {
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, part);
    REQUIRE(address != MAP_FAILED);
    return static_cast<char*>(address);
  }

  io_uring_params layout_{};
  int name_;
  unsigned enter_flags_ = 0;
  char *entries_, *queues_;
};

}  // namespace support

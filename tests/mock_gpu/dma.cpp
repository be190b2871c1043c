#include "mock_gpu/dma.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "support/unguarded.h"

namespace mock_gpu::dma {
namespace {

using support::unguarded_call;  // or gpuvm would see a program that uses io_uring

constexpr size_t most_pins = 8192, pipe_bytes = 65536;

// The bytes go through a pipe, for which Linux starts no thread.
class Ring {
 public:
  Ring() : ring_(unguarded_call(SYS_io_uring_setup, 1, &layout_)) {
    const io_uring_rsrc_register table{most_pins, IORING_RSRC_REGISTER_SPARSE, 0, 0, 0};
    if (ring_ < 0 || unguarded_call(SYS_pipe2, pipe_.data(), O_NONBLOCK | O_CLOEXEC) < 0 ||
        unguarded_call(SYS_io_uring_register, ring_, IORING_REGISTER_BUFFERS2, &table, sizeof table) < 0)
      return;
    queues_ = map(IORING_OFF_SQ_RING);
    request_ = queues_ ? reinterpret_cast<io_uring_sqe*>(map(IORING_OFF_SQES)) : nullptr;
  }

  bool set(unsigned slot, const char* first, size_t bytes) const {
    // This changes nothing, but gpuvm sees a driver use the ring, and does not take its pins for the program's.
    syscall(SYS_io_uring_register, ring_, IORING_REGISTER_IOWQ_MAX_WORKERS, std::array<int, 2>{}.data(), 2);
    const iovec pages{const_cast<char*>(first), bytes};
    const io_uring_rsrc_update2 change{slot, 0, reinterpret_cast<uintptr_t>(&pages), 0, 1, 0};
    return request_ && unguarded_call(SYS_io_uring_register, ring_, IORING_REGISTER_BUFFERS_UPDATE, &change,
                                      sizeof change) == 1;
  }

  void copy(bool from_pinned, unsigned slot, const char* pinned, const char* other, size_t bytes) const {
    for (size_t done = 0; done < bytes; done += pipe_bytes) {
      const long size = static_cast<long>(std::min(bytes - done, pipe_bytes));
      const bool copied = from_pinned
                              ? run(IORING_OP_WRITE_FIXED, pipe_[1], slot, pinned + done, size) == size &&
                                    unguarded_call(SYS_read, pipe_[0], other + done, size) == size
                              : unguarded_call(SYS_write, pipe_[1], other + done, size) == size &&
                                    run(IORING_OP_READ_FIXED, pipe_[0], slot, pinned + done, size) == size;
      if (!copied) fputs("mock GPU: a copy names memory that is no longer pinned\n", stderr), abort();
    }
  }

 private:
  char* map(uint64_t part) const {
    const long address = unguarded_call(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring_, part);
    return address < 0 ? nullptr : reinterpret_cast<char*>(address);
  }

  unsigned& word(unsigned offset) const { return *reinterpret_cast<unsigned*>(queues_ + offset); }

  long run(uint8_t operation, int descriptor, unsigned slot, const char* pinned, long size) const {
    *request_ = {};
    request_->opcode = operation;
    request_->fd = descriptor;
    request_->addr = reinterpret_cast<uintptr_t>(pinned);
    request_->len = size;
    request_->buf_index = slot;
    ++word(layout_.sq_off.tail);
    if (unguarded_call(SYS_io_uring_enter, ring_, 1, 1, IORING_ENTER_GETEVENTS, 0, 0) != 1) return -1;
    const auto* results = reinterpret_cast<const io_uring_cqe*>(queues_ + layout_.cq_off.cqes);
    return results[word(layout_.cq_off.head)++ % layout_.cq_entries].res;
  }

  io_uring_params layout_{};
  long ring_;
  std::array<int, 2> pipe_{};
  char* queues_ = nullptr;
  io_uring_sqe* request_ = nullptr;
};

std::mutex mutex;
unsigned pins_made = 0;
std::array<bool, most_pins> taken;

const Ring& ring() {
  static const Ring only;
  return only;
}

}  // namespace

// Slots take turns, so that one which is used too late is still empty.
std::optional<unsigned> pin(const char* first, size_t bytes) {
  const std::lock_guard locked(mutex);
  while (taken[++pins_made % most_pins]) {
  }
  const unsigned slot = pins_made % most_pins;
  return (taken[slot] = ring().set(slot, first, bytes)) ? std::optional(slot) : std::nullopt;
}

void unpin(unsigned pin) {
  const std::lock_guard locked(mutex);
  taken[pin] = !ring().set(pin, nullptr, 0);
}

bool is_available() {
  constexpr size_t bytes = 16 << 20;  // over the usual RLIMIT_MEMLOCK
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::optional<unsigned> made = pin(static_cast<const char*>(pages), bytes);
  if (made) unpin(*made);
  munmap(pages, bytes);
  return made.has_value();
}

void read(unsigned pin, const char* pinned, char* into, size_t bytes) {
  const std::lock_guard locked(mutex);
  ring().copy(true, pin, pinned, into, bytes);
}

void write(unsigned pin, const char* pinned, const char* from, size_t bytes) {
  const std::lock_guard locked(mutex);
  ring().copy(false, pin, pinned, from, bytes);
}

}  // namespace mock_gpu::dma

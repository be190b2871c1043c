#pragma once

#include "os/message.h"
#include "os/semaphore.h"
#include "os/signals.h"

namespace gpuvm::os {

// A thread takes locks in this order only, and never two of one rank.
enum class Rank : uint8_t {
  setup,      // gpuvm_init; hooking a driver
  hooking,    // CUDA's table of functions
  start,      // starting the runtime
  eviction,   // making room on one device for a linked array
  array,      // one array; the last lock that is held while waiting for the program's kernels
  pixel,      // changing some bytes of an image's pixel
  rescue,     // asking the helper process
  registry,   // adding and removing arrays
  policy,     // the scores of call sites
  contexts,   // the front end's table of contexts
  device,     // one device's copy queues and spare buffers
  blocks,     // the pool of host blocks
  pins,       // the table of pins
  timeline,   // one queue's markers
  pending,    // pending host I/O; continuations
  handles,    // the tables of events, buffers and callbacks
  world,      // stopping threads
  signals,    // the program's signal actions
  scheduler,  // idle threads and waiting jobs
  arena,
};

class Mutex {
 public:
  constexpr explicit Mutex(Rank rank) : rank_(rank) {}

  void lock() {
    check(busy.ranks < rank_bit(), "locks taken out of order");
    uint32_t expected = open;
    if (!state_.compare_exchange_strong(expected, locked))
      while (state_.exchange(contended) != open) sleep_while(state_, contended);
    if (checks_enabled) busy.ranks |= rank_bit();
  }

  bool try_lock() {
    uint32_t expected = open;
    if (!state_.compare_exchange_strong(expected, locked)) return false;
    if (checks_enabled) busy.ranks |= rank_bit();
    return true;
  }

  void unlock() {
    if (checks_enabled) busy.ranks &= ~rank_bit();
    if (state_.exchange(open) == contended) wake(state_, 1);
  }

  // For the child of a fork, where the holder does not exist.
  void reset() { state_ = open; }

 private:
  enum : uint32_t { open, locked, contended };
  uint32_t rank_bit() const { return 1U << static_cast<unsigned>(rank_); }

  Futex state_ = open;
  Rank rank_;
};

// Holds a mutex with the program's signal handlers kept away.
class Locked {
 public:
  explicit Locked(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  Locked(const Locked&) = delete;
  ~Locked() { mutex_.unlock(); }

 private:
  HandlersPostponed postponed_;
  Mutex& mutex_;
};

}  // namespace gpuvm::os

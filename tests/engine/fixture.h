// An array, a buffer and a fake device for the engine's tests.
#pragma once

#include <gtest/gtest.h>

#include "engine/device_lock.h"
#include "engine/fake_front_end.h"
#include "engine/policy.h"
#include "engine/tracking.h"
#include "memory/device_cache.h"
#include "memory/pending_io.h"
#include "memory/provenance.h"
#include "memory/release.h"
#include "os/settings.h"

namespace fake {

using engine::Copy;
using engine::Outcome;

constexpr size_t bytes = 8 * MiB, block = 64 * KiB, page = 4 * KiB;
constexpr size_t edge_bytes = page;  // of both edges together

inline char pattern(size_t index, int seed) { return static_cast<char>(index * 31 + index / 251 + seed); }

inline void fill(char* data, int seed, size_t size = bytes) {
  for (size_t index = 0; index < size; ++index) data[index] = pattern(index, seed);
}

inline bool holds(const char* data, int seed, size_t size = bytes) {
  for (size_t index = 0; index < size; ++index)
    if (data[index] != pattern(index, seed)) return false;
  return true;
}

class Engine : public testing::Test {
 protected:
  Engine() {
    settings.policy = Policy::lazy;
    record_anonymous(mapping, true);
    fill(host, 1);
  }

  ~Engine() override {
    gpu.queue.finish();
    other_queue.finish();
    pending_io::forget_finished();
    drop(mapping);
    EXPECT_TRUE(leave_device(gpu));
    forget_anonymous(mapping);
    os::unmap(mapping);
  }

  Copy copy_of(Direction direction, const ProgramBuffer& with) const {
    return {.direction = direction, .host = HostLayout::of_bytes(host, bytes), .buffer = &with, .caller = this};
  }

  Outcome run(const Copy& copy, ProgramBuffer& with, InOrderQueue* queue = nullptr) {
    Stream stream(gpu, with, copy);
    stream.commands = queue;
    const Outcome outcome = engine::substitute(copy, stream);
    EXPECT_EQ(stream.closed_as_done, outcome.done);
    return outcome;
  }

  // Starts a copy of these bytes of the array and the buffer, which does not block.
  Outcome start(Direction direction, Range part = {0, bytes}, InOrderQueue* queue = nullptr) {
    Copy copy = copy_of(direction, buffer);
    copy.host = HostLayout::of_bytes(host + part.begin, part.size());
    copy.offset = part.begin;
    copy.linear = linear;
    copy.blocking = false;
    return run(copy, buffer, queue);
  }

  Outcome upload() { return run(copy_of(Direction::upload, buffer), buffer); }
  Outcome download() { return run(copy_of(Direction::download, buffer), buffer); }

  // Adds one to each byte of the buffer, and so to the seed of its pattern.
  void launch_kernel() {
    ++gpu.kernels;
    gpu.queue.enqueue([this] {
      for (char& byte : buffer.data) ++byte;
    });
  }

  void leave_on_device(int seed) {
    gpu.queue.finish();
    fill(buffer.data.data(), seed);
    ++buffer.writes;
    ASSERT_TRUE(download().done);
  }

  // Since the last time that it was asked for.
  uint64_t counted(Counter counter) {
    const uint64_t now = own_counters()[counter];
    return now - std::exchange(seen_[static_cast<size_t>(counter)], now);
  }

  void expect_bypass(const Outcome& outcome, Bypass reason) {
    EXPECT_FALSE(outcome.done);
    EXPECT_EQ(outcome.why_not, reason);
    EXPECT_EQ(counted(Counter::deferred), 0U);
  }

  bool linear = true;
  Gpu gpu;
  InOrderQueue other_queue;
  ProgramBuffer buffer{std::vector<char>(bytes)};
  const Range mapping = Range::of(os::map(bytes + page), bytes + page);
  char* const host = mapping.data() + 100;

 private:
  using Seen = std::array<uint64_t, static_cast<size_t>(Counter::count)>;
  Seen seen_ = [] {
    Seen now;
    std::ranges::copy(own_counters().values, now.begin());
    return now;
  }();
};

}  // namespace fake

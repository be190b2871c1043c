// A discrete device, and what a program can see of the pool of host blocks.
#pragma once

#include <unistd.h>

#include <cstdlib>

#include "mock_gpu/driver.h"
#include "support/harness/scene.h"

namespace pool {

using namespace support;
using mock_gpu::controls;

constexpr size_t huge_page_bytes = 2 * MiB;
constexpr size_t probe_bytes = 512 * KiB;  // at most, which stay pinned as long as the context lasts

// For cases that the publisher does not concern. The first leaves out the plain run too.
constexpr Modes both_policies = mode::lazy_remap | mode::auto_gpu;
constexpr Modes one_publisher = ~mode::lazy_stop;
constexpr Modes one_policy = mode::plain | mode::auto_gpu;

// `data` has this many bytes, and `words` is not used.
struct Gpu : Scene {
  explicit Gpu(size_t size = huge_page_bytes, cl_command_queue_properties properties = 0);
  Gpu resized(size_t size) const;  // with another buffer

  Words view(void* memory) const;
  Words allocate() const { return view(malloc(bytes)); }

  // The host writes every word and reads the result, so a stale pin shows in either direction.
  void round_trip(Words array) const;
  void frames(unsigned count) const;  // each in a new array

  // The pool's only spare of this size has a pin, and holds the last frame.
  void warm_up() const;
  Words pinned_block() const;

  Words receive(Words array, Word seed) const;  // downloads a pattern, and does not touch it
  bool sends(ConstWords array, Word seed) const;

  size_t bytes;
};

bool on_mock();

// No allocator that the tests meet aligns what malloc returns to huge pages.
bool is_block(const void* memory);

size_t resident_bytes();
bool is_zero(ConstWords array);

}  // namespace pool

#define REQUIRE_IF_GPUVM(left, relation, right)                      \
  do {                                                               \
    if (support::under_gpuvm()) REQUIRE_THAT(left, relation, right); \
  } while (false)

#define REQUIRE_IF_MOCK(left, relation, right)                    \
  do {                                                            \
    if (pool::on_mock()) REQUIRE_IF_GPUVM(left, relation, right); \
  } while (false)

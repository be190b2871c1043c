#include "memory/running_kernels.h"

#include "memory/pending_io.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

// Pending host I/O knows how to follow a queue cheaply. No memory lies here.
constexpr Range place{1, 2};

constinit std::atomic<unsigned> hurries = 0;

}  // namespace

void note_running_kernel(void* queue, FenceRef (*enqueue_marker)(void* queue)) {
  pending_io::add({queue, place, Access::read, pending_io::Kind::ordinary, {}, enqueue_marker});
}

void await_quiet_moment() {
  constexpr unsigned most_rounds = 8, longest_pause = 4;
  for (unsigned round = 0; round < most_rounds && !hurries && !pending_io::busy_part(place).empty(); ++round)
    for (const FenceRef& fence : pending_io::fences_of({place}))
      for (unsigned pauses = 0; !hurries && !fence.is_over(); ++pauses)
        os::pause_after(std::min(pauses, longest_pause));
}

Hurry::Hurry() { ++hurries; }
Hurry::~Hurry() { --hurries; }

}  // namespace gpuvm

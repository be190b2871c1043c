#include "memory/running_kernels.h"

#include "os/process.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

// Further queues go unwatched.
struct Watched {
  std::atomic<void*> queue;
  FenceRef (*enqueue_marker)(void* queue);
  std::atomic<uint64_t> launches, finished;
};

constinit os::Mutex mutex(os::Rank::pending);
constinit std::array<Watched, 32> watched{};
constinit std::atomic<unsigned> hurries = 0;

Watched* find(const void* queue) {
  for (Watched& one : watched)
    if (one.queue.load(std::memory_order_relaxed) == queue) return &one;
  return nullptr;
}

// Whether it had any to wait for.
bool await_launched(Watched& one) {
  constexpr unsigned longest_pause = 4;
  const uint64_t launches = one.launches;
  if (launches <= one.finished || hurries) return false;
  FenceRef marker;
  {
    const os::Locked locked(mutex);
    if (one.queue) marker = one.enqueue_marker(one.queue);
  }
  for (unsigned pauses = 0; !hurries && !marker.is_over(); ++pauses)
    os::pause_after(std::min(pauses, longest_pause));
  if (marker.is_over()) raise_to(one.finished, launches);
  return true;
}

}  // namespace

void note_running_kernel(void* queue, FenceRef (*enqueue_marker)(void* queue)) {
  Watched* one = find(queue);
  if (!one && !in_forked_child && find(nullptr)) {
    const os::Locked locked(mutex);
    if (!(one = find(queue)) && (one = find(nullptr))) one->enqueue_marker = enqueue_marker, one->queue = queue;
  }
  if (one) ++one->launches;
}

void forget_kernels_of(void* queue) {
  if (in_forked_child || !find(queue)) return;
  const os::Locked locked(mutex);
  if (Watched* one = find(queue)) one->queue = nullptr;
}

void await_quiet_moment() {
  constexpr unsigned most_rounds = 8;
  for (unsigned round = 0; round < most_rounds && std::ranges::count_if(watched, await_launched) > 0;) ++round;
}

Hurry::Hurry() { ++hurries; }
Hurry::~Hurry() { --hurries; }

}  // namespace gpuvm

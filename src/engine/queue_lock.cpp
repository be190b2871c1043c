#include "engine/queue_lock.h"

#include <array>
#include <utility>

#include "os/process.h"

namespace gpuvm::engine {

struct alignas(64) QueueTraffic {
  std::atomic<unsigned> enqueuing = 0;
  os::Futex locks = 0;
  std::atomic<int> refusals_left = 0;
};

namespace {

// The lock can be held as long as the kernels before it, so threads that have met are refused it for a while.
constexpr int refusals_after_meeting = 64;

// Queues that share a record count as one, so they lose the lock more often, and wait for each other's.
constinit std::array<QueueTraffic, 1024> traffic{};
constinit thread_local bool holds_lock = false;

}  // namespace

Enqueuing::Enqueuing(const void* queue) : traffic_(traffic[address_of(queue) * 0x9e37'79b9'7f4a'7c15 >> 54]) {
  ++traffic_.enqueuing;
  for (uint32_t seen = 0; (seen = traffic_.locks) && !holds_lock && !in_forked_child;) {
    traffic_.refusals_left = refusals_after_meeting;
    os::sleep_while(traffic_.locks, seen);
  }
}

Enqueuing::~Enqueuing() { --traffic_.enqueuing; }

QueueLock::QueueLock(const Enqueuing& own) : traffic_(&own.traffic_) {
  holds_lock = true;
  ++traffic_->locks;
  if (traffic_->enqueuing > 1 || (traffic_->refusals_left > 0 && traffic_->refusals_left-- > 0)) end();
}

void QueueLock::end() {
  QueueTraffic* const ended = std::exchange(traffic_, nullptr);
  holds_lock = false;
  if (ended && --ended->locks == 0 && ended->enqueuing > 1) os::wake(ended->locks);
}

}  // namespace gpuvm::engine

#include "engine/queue_lock.h"

#include "device/transfer.h"
#include "memory/lifecycle.h"

namespace gpuvm::preload {

struct alignas(64) QueueTraffic {
  std::atomic<unsigned> enqueuing = 0;
  os::Futex turns = 0;
  std::atomic<int> refusals_left = 0;
};

namespace {

// A turn can last as long as the kernels before it, so threads that have met are spared the next ones.
constexpr int refusals_after_meeting = 64;

// Queues that share a record count as one, so they lose turns and wait for each other's.
constinit std::array<QueueTraffic, 1024> traffic{};
constinit thread_local bool has_turn = false;

}  // namespace

Enqueuing::Enqueuing(cl_command_queue queue)
    : traffic_(traffic[address_of(queue) * 0x9e37'79b9'7f4a'7c15 >> 54]) {
  ++traffic_.enqueuing;
  for (uint32_t seen = 0; (seen = traffic_.turns) && !has_turn && !in_forked_child();) {
    const DeviceWait waiting;  // this may be a callback, which the turn's commands are behind
    traffic_.refusals_left = refusals_after_meeting;
    os::sleep_while(traffic_.turns, seen);
  }
}

Enqueuing::~Enqueuing() { --traffic_.enqueuing; }

QueueLock::QueueLock(const Enqueuing& own) : traffic_(&own.traffic_) {
  has_turn = true;
  ++traffic_->turns;
  if (traffic_->enqueuing > 1 || (traffic_->refusals_left > 0 && traffic_->refusals_left-- > 0)) end();
}

void QueueLock::end() {
  QueueTraffic* const ended = std::exchange(traffic_, nullptr);
  has_turn = false;
  if (ended && --ended->turns == 0 && ended->enqueuing > 1) os::wake(ended->turns);
}

}  // namespace gpuvm::preload
